"""`teacher=`: a teacher labels the unlabelled texts, and they join the student's training rows."""

import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.special import softmax
from tqdm.auto import tqdm

from lightning_attnsent.checkpoint import Model
from lightning_attnsent.data.datamodule import SentimentData, Teaching
from lightning_attnsent.data.labelled import Labelled
from lightning_attnsent.data.published import Published
from lightning_attnsent.data.seen import UNKNOWN_TEXTS, Seen
from lightning_attnsent.data.sources import Corpus, OwnFiles, Source
from lightning_attnsent.data.splits import Rows, encode_labels, sample
from lightning_attnsent.data.unlabelled import Selection, Unlabelled
from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.tables.columns import label_key
from lightning_attnsent.text.chunks import Ints, by_size
from lightning_attnsent.training.settings import Distillation
from lightning_attnsent.training.teachers import CachedOutputs, Logits, Teacher

_SPLIT_TEXTS = 20_000  # without labels, validation and test rows are split off from this many
_BLOCK_CHARACTERS = 200_000  # that a teacher reads between two saves
_TIMED_CHARACTERS = 10_000


def label_with_teacher(
    data: SentimentData, options: Distillation, find_teacher: Callable[[], Teacher]
) -> None:
    """Give `data` its `teaching` and its tokens. Data without labels has not been divided yet, and
    is divided by the teacher's labels."""
    labelled = data.is_divided
    texts: Iterable[str] = data.source.unlabelled()
    given: dict[str, Labelled] = {}
    if labelled:
        held_out = data.texts(np.r_[data.splits.val, data.splits.test])
        texts = chain(texts, data.texts(data.splits.train) if options.sentences else [])
    else:
        training_texts, given = _parts_without_training_labels(data.source)
        held_out = [text for part in given.values() for text in part.texts]
        if isinstance(data.source, Published):  # only its unlabelled part is used
            training_texts, given = [], {}
        texts = chain(texts, training_texts)
    selection = Selection(options.sentences, options.max_characters, options.max_texts)
    with tempfile.TemporaryFile("w+", encoding="ascii") as file:
        unlabelled = Unlabelled(texts, selection, held_out, file)
        if not unlabelled:
            raise UserError(
                "The teacher has no text to label. Add data.unlabelled_path=FILE, or, to cut long "
                "training texts into sentences, distillation.sentences=true. "
                + " ".join(unlabelled.notes)
            )
        teacher, agreement_parts = find_teacher(), set()
        outputs, logits = CachedOutputs(teacher), []
        if not labelled:
            agreement_parts = {"train", "val", "test"} - given.keys()
            logits.append(_divide_by_teacher(data, unlabelled.take(_SPLIT_TEXTS), outputs, given))
        columns = _matching_columns(teacher.labels, data.splits.labels)
        _refuse_leaks(teacher, data, agreement_parts)
        logits.append(_read(outputs, unlabelled, "The teacher labels the text"))
        data.tokenize(unlabelled)

    splits = data.splits
    soft = softmax(np.concatenate(logits)[:, columns] / options.temperature, axis=1)
    probabilities = np.eye(len(columns), dtype=np.float32)[splits.targets]
    sampled = len(soft) - len(unlabelled)  # without labels, the first rows of `splits`
    probabilities[:sampled] = soft[:sampled]
    on_test = _read(outputs, data.texts(splits.test), "The teacher reads the test rows")
    wanted = options.labelled_share * len(unlabelled) if labelled else 0
    data.teaching = Teaching(
        probabilities=np.concatenate([probabilities, soft[sampled:]]),
        repeats=max(1, round(wanted / len(splits.train))),
        agreement_parts=agreement_parts,
        teacher_on_test=on_test[:, columns].argmax(axis=1),
        teacher_megabytes=teacher.megabytes,
        teacher_speed=texts_per_second(teacher.logits, data, _TIMED_CHARACTERS),
    )
    data.inherited |= Seen((teacher.seen or Seen()).train)
    splits.notes += [f"Texts that the teacher labelled: {len(soft):,}.", *unlabelled.notes]


def teacher_and_student_metrics(
    teaching: Teaching, model: Model, student: Predictor, data: SentimentData, on_test: Ints | None
) -> dict[str, float]:
    """The metrics that compare a student with its teacher. `on_test` are the student's classes."""
    with tempfile.TemporaryDirectory() as scratch:
        model.save(file := Path(scratch) / "student.ckpt")
        megabytes = file.stat().st_size / 1e6
    metrics = {
        "rows/unlabelled": len(teaching.probabilities) - len(data.splits.texts),
        "teacher/megabytes": teaching.teacher_megabytes,
        "teacher/texts_per_second": teaching.teacher_speed,
        "student/megabytes": megabytes,
        "student/texts_per_second": texts_per_second(
            student.probabilities, data, 100 * _TIMED_CHARACTERS
        ),
    }
    if on_test is not None and "test" not in teaching.agreement_parts:
        right = teaching.teacher_on_test == data.splits.targets[data.splits.test]
        metrics["teacher/test_accuracy"] = float(right.mean())
        metrics["test/agreement"] = float((teaching.teacher_on_test == on_test).mean())
    return metrics


def texts_per_second(
    classify: Callable[[list[str]], object], data: SentimentData, characters: int
) -> float:
    """On a random choice of the training texts, with about this many `characters` in all."""
    texts = next(by_size(data.texts(sample(data.splits.train)), characters))
    classify(texts[:1])  # loads the weights
    start = time.perf_counter()
    classify(texts)
    return len(texts) / (time.perf_counter() - start)


def _parts_without_training_labels(source: Source) -> tuple[list[str], dict[str, Labelled]]:
    """Any training texts whose labels are to be ignored, and the validation and test parts."""
    texts: list[str] = []
    parts: dict[str, Labelled | None] = {}
    if source.has_labels:
        corpus = source.load()
        texts, parts = corpus.train.texts, {"val": corpus.val, "test": corpus.test}
    elif isinstance(source, OwnFiles):
        paths = {"val": source.val_path, "test": source.test_path}
        parts = {name: source.read(path) for name, path in paths.items() if path}
    return texts, {name: part for name, part in parts.items() if part}


def _divide_by_teacher(
    data: SentimentData, texts: list[str], outputs: CachedOutputs, given: dict[str, Labelled]
) -> Logits:
    """Split `texts` by the teacher's labels, and return its logits for them."""
    labels = outputs.teacher.labels
    known = set(map(label_key, labels))
    found = sorted({label for part in given.values() for label in part.labels})
    if not known.issuperset(map(label_key, found)):
        raise _other_classes(labels, found)
    logits = _read(outputs, texts, "The teacher labels a first sample")
    first = Labelled(texts, [labels[best] for best in logits.argmax(axis=1)])
    if len(set(first.labels)) < 2:
        raise UserError(
            f"The teacher calls every text {first.labels[0]}, so a student has nothing to learn. "
            "Check that it suits these texts, and data.text_column."
        )
    data.divide(Corpus(first, test=given.get("test"), val=given.get("val")))
    positions = encode_labels(data.splits.labels, labels)  # the sample may lack a rare class
    data.splits = replace(data.splits, labels=labels, targets=positions[data.splits.targets])
    return logits


def _matching_columns(teachers: list[str], own: list[str]) -> Rows:
    """Where each of our `own` classes stands among the teacher's."""
    if sorted(map(label_key, teachers)) != sorted(map(label_key, own)):
        raise _other_classes(teachers, own)
    return encode_labels(own, teachers)


def _other_classes(teachers: list[str], own: list[str]) -> UserError:
    """The suggested map pairs the classes in their order. Only the user knows if that is right."""
    pairs = zip(own, sorted(teachers, key=label_key), strict=False)
    label_map = ",".join(f"{old}:{new}" for old, new in pairs)
    example = label_map if len(own) == len(teachers) else "OLD:NEW,OTHER:null"
    return UserError(
        f"The teacher's classes are {teachers}, but the data's are {own}. If they mean the same, "
        f"rename yours, as in 'data.label_map={{{example}}}'. Or train a teacher for your classes "
        "with teacher=contextual."
    )


def _refuse_leaks(teacher: Teacher, data: SentimentData, agreement_parts: set[str]) -> None:
    """A teacher that has learned the labels of held-out rows would pass them on."""
    splits = data.splits
    parts = [getattr(splits, name) for name in {"val", "test"} - agreement_parts]
    if teacher.seen is None and parts:
        data.corpus.caveats.append(UNKNOWN_TEXTS.format(model="the teacher"))
    elif teacher.seen and (leaked := sum(teacher.seen.count_leaks(splits, rows) for rows in parts)):
        raise UserError(
            f"The teacher was trained on {leaked:,} of this run's validation and test texts, so "
            "the student's scores would be too high. Use the teacher's seed and split, or "
            "teacher=contextual, which trains on this run's training rows."
        )


def _read(outputs: CachedOutputs, texts: Collection[str] | Unlabelled, title: str) -> Logits:
    """The logits of all `texts`, with a progress bar if that takes long."""
    logits = [np.empty((0, len(outputs.teacher.labels)), np.float32)]
    interval = 1 if sys.stderr.isatty() else 30  # seconds; a log file gets few lines
    with tqdm(desc=title, total=len(texts), unit=" texts", delay=3, mininterval=interval) as bar:
        for block in by_size(texts, _BLOCK_CHARACTERS):
            logits.append(outputs.logits(block))
            bar.update(len(block))
    return np.concatenate(logits)
