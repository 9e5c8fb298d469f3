import csv
import json
import shutil
import tempfile

import numpy as np
import pytest
import torch

from lightning_attnsent import Predictor, SentimentClassifier
from lightning_attnsent.data.description import describe
from lightning_attnsent.data.sources import Sample
from lightning_attnsent.data.unlabelled import Selection, Unlabelled
from lightning_attnsent.errors import UserError
from lightning_attnsent.integrations.arguments import for_hydra
from lightning_attnsent.integrations.composing import compose_settings
from lightning_attnsent.integrations.launching import Job
from lightning_attnsent.training import distillation, teachers
from lightning_attnsent.training.fit import load_data

STUDENT = ["embedding=learned", "data.batch_size=32"]
SAMPLE = Sample().load().train


def metrics(run):
    return json.loads((run / "metrics.json").read_bytes())


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    """Every text of the sample, so also the validation and test texts, and each once reworded."""
    path = tmp_path_factory.mktemp("text") / "more.csv"
    texts = [*(text.upper() for text in SAMPLE.texts), *(f"Well, {text}" for text in SAMPLE.texts)]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["text"], *zip(texts)])
    return path


@pytest.fixture(scope="module")
def classifier(hub_model, tmp_path_factory):
    """A tiny Hugging Face classifier that says each class for some texts. Positive comes first."""
    import transformers

    folder = shutil.copytree(hub_model, tmp_path_factory.mktemp("hub") / "classifier")
    torch.manual_seed(0)
    model = transformers.BertForSequenceClassification.from_pretrained(
        hub_model, id2label={0: "POSITIVE", 1: "NEGATIVE"}
    )
    with torch.no_grad():
        for weights in model.parameters():
            weights.normal_(std=0.5)
        model.save_pretrained(folder)
        logits = teachers.open_teacher(str(folder), "cpu").logits(SAMPLE.texts[:200])
        model.classifier.bias -= torch.from_numpy(np.median(logits, axis=0))
    model.save_pretrained(folder)
    return folder


def test_copies_of_held_out_texts_and_their_sentences_are_left_out():
    texts = ["A fine day. It rained!\nIt rained", "so   BAD", "好吃。太贵！", "x" * 30]
    with tempfile.TemporaryFile("w+") as file:
        chosen = Unlabelled(texts, Selection(True, 20, None), ["Nice. So bad!", "太贵"], file)
        assert list(chosen) == list(chosen) == ["A fine day.", "It rained!", "好吃。"]
    assert [note.rsplit(" ", 1)[1] for note in chosen.notes] == ["1.", "2.", "1."]


def test_a_smaller_subset_is_part_of_a_larger_one_in_any_order():
    def subset(texts, size):
        with tempfile.TemporaryFile("w+") as file:
            return set(Unlabelled(texts, Selection(False, None, size), [], file))

    assert subset(SAMPLE.texts, 50) < subset(SAMPLE.texts[::-1], 200)


def test_a_run_teaches_a_student_that_has_no_labels(train, trained, unlabelled):
    files = ["data=file", f"data.unlabelled_path={unlabelled}"]
    student = train(*STUDENT, *files, f"teacher={trained}", "trainer.max_epochs=3")
    scores = metrics(student)
    assert scores["test/agreement"] > 0.8
    assert not [key for key in scores if "accuracy" in key]
    assert Predictor.load(student).labels == Predictor.load(trained).labels
    assert "Teacher and student" in (student / "report.html").read_text("utf-8")


def test_a_contextual_teacher_is_trained_first(train, hub_model, unlabelled):
    teacher = "distillation.trained_first.contextual"
    student = train(
        *STUDENT,
        "teacher=contextual",
        f"data.unlabelled_path={unlabelled}",
        *("distillation.max_texts=200", "data.split.train_rows=200", "data.split.test_rows=50"),
        *(f"{teacher}.embedding.name={hub_model}", f"{teacher}.trainer.max_epochs=1"),
    )
    scores = metrics(student)
    assert (scores["rows/unlabelled"], scores["rows/train"]) == (200, 180)
    assert {"teacher/test_accuracy", "test/accuracy", "test/agreement"} <= scores.keys()
    assert type(Predictor.load(student).network.embedding).__name__ == "TableEmbedding"


def test_a_classifiers_outputs_become_the_targets_of_the_matching_classes(classifier, unlabelled):
    overrides = [f"teacher={classifier}", f"data.unlabelled_path={unlabelled}"]
    data = load_data(compose_settings([*STUDENT, *overrides, "distillation.temperature=1"]))
    held_out = len(set(data.texts(np.r_[data.splits.val, data.splits.test])))
    assert f"copies of validation or test texts: {held_out:,}." in " ".join(describe(data))

    row = len(data.teaching.probabilities) - 1
    text = f"Well, {SAMPLE.texts[-1]}"
    assert (data.tokens.padded(np.array([row]))[0] == data.tokenizer.encode([text]).ids).all()
    logits = torch.from_numpy(teachers.open_teacher(str(classifier), "cpu").logits([text]))
    assert data.splits.labels == ["negative", "positive"]
    assert data.teaching.probabilities[row] == pytest.approx(logits[0].softmax(0).flip(0), abs=0.02)
    trained_on = np.concatenate([batch.rows for batch in data.train_dataloader()])
    assert set(trained_on) == {*data.splits.train, *range(len(data.splits.texts), row + 1)}


def test_ignoring_the_labels_keeps_a_files_texts_and_its_test_labels(classifier, tmp_path):
    rows = list(zip(SAMPLE.texts, SAMPLE.labels, strict=True))
    for name, part in {"train": rows[1::6], "test": rows[::30]}.items():
        with (tmp_path / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "label"), *part])
    files = ["data=file", f"data.path={tmp_path}/train.csv", f"data.test_path={tmp_path}/test.csv"]
    ignoring = [f"teacher={classifier}", "distillation.use_labels=false"]
    data = load_data(compose_settings([*STUDENT, *files, *ignoring]))
    assert (len(data.splits.texts), len(data.splits.test)) == (240, 40)
    assert data.teaching.agreement_parts == {"train", "val"}


def test_the_estimator_takes_its_classes_from_the_teacher(classifier, tiny):
    overrides = [*STUDENT, *tiny, f"teacher={classifier}"]
    student = SentimentClassifier(overrides).fit(SAMPLE.texts[:200])
    assert list(student.classes_) == ["NEGATIVE", "POSITIVE"]
    assert "val/agreement" in student.history_[-1]


def test_an_interrupted_pass_continues_and_a_damaged_file_is_replaced(monkeypatch):
    class Counting(teachers.Teacher):
        labels, key, read, limit = ("a", "b"), "counting", 0, 150

        def logits(self, texts):
            if self.read > self.limit:
                raise KeyboardInterrupt
            self.read += len(texts)
            return np.array([[len(text), 0] for text in texts], np.float32)

    monkeypatch.setattr(distillation, "_BLOCK_CHARACTERS", 100)
    teacher, texts = Counting(), [str(number) for number in range(300)]
    with pytest.raises(KeyboardInterrupt):
        distillation._read(teachers.CachedOutputs(teacher), texts, "")
    teacher.limit = 1000
    distillation._read(outputs := teachers.CachedOutputs(teacher), texts, "")
    assert teacher.read == 300
    next(outputs.folder.glob("*.npy")).write_bytes(b"\x93NUM")
    logits = teachers.CachedOutputs(teacher).logits(texts[::-1])
    assert logits[:, 0].tolist() == [len(text) for text in texts[::-1]]
    assert 300 < teacher.read < 400


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["teacher={trained}", "seed=1"], "was trained on .* validation and test texts"),
        (["teacher={trained}/checkpoints/best.ckpt", "seed=1"], "was trained on"),
        (["teacher={trained}", "data.unlabelled_path=null"], "no text to label"),
        (["teacher={hub_model}"], "not a classifier"),
        (["teacher=no/such-model"], "no run, checkpoint or folder"),
        (["teacher=contextual", "data=file"], "there are none"),
        (["teacher={classifier}", "data=file", "data.path={stars}"], r"but the data's are \['1'"),
    ],
)
def test_what_cannot_work_is_refused_before_the_teacher_reads(
    overrides, message, trained, hub_model, classifier, unlabelled, tmp_path, monkeypatch
):
    stars = tmp_path / "stars.csv"
    stars.write_text("text,label\n" + "".join(f"text {i},{i % 3 + 1}\n" for i in range(60)))
    paths = {"trained": trained, "hub_model": hub_model, "classifier": classifier, "stars": stars}
    monkeypatch.delattr(teachers.CachedOutputs, "logits")
    typed = [f"data.unlabelled_path={unlabelled}", *(o.format(**paths) for o in overrides)]
    with pytest.raises(UserError, match=message):
        load_data(compose_settings([*STUDENT, *typed]))


@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json"])
def test_a_folder_needs_safetensors_and_a_tokenizer(classifier, tmp_path, file):
    folder = shutil.copytree(classifier, tmp_path / "incomplete")
    (folder / file).rename(folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="a tokenizer and safetensors"):
        teachers.open_teacher(str(folder), "cpu")


def test_a_classifier_that_cannot_pad_gives_the_same_logits(classifier):
    teacher, texts = teachers.open_teacher(str(classifier), "cpu"), ["good", "the bad food"]
    padded = teacher.logits(texts)
    teacher._model_and_tokenizer[1].pad_token = None
    assert teacher.logits(texts) == pytest.approx(padded, abs=0.05)


def test_a_teacher_changes_the_defaults_but_not_what_was_typed():
    plain, student = compose_settings(), compose_settings(["optimizer.lr=0.5", "teacher=a/b"])
    assert student.data.batch_size > plain.data.batch_size
    assert student.optimizer["lr"] == 0.5
    assert compose_settings(["teacher=null"]) == plain
    assert "defaults_for=teacher" not in for_hydra(["-m", "teacher=null,a/b"])
    assert "defaults_for=teacher" in Job("one of that sweep", ["teacher=a/b"]).arguments
