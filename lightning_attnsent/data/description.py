"""Telling the user what was read."""

import numpy as np

from lightning_attnsent.data.datamodule import SentimentData
from lightning_attnsent.tables.reader import describe_skipped


def describe(data: SentimentData) -> list[str]:
    """What was read, in sentences. Every row is accounted for."""
    splits, corpus = data.splits, data.corpus
    parts = {
        "": corpus.train,
        " of the validation file": corpus.val,
        " of the test file": corpus.test,
    }
    used = np.concatenate([splits.train, splits.val, splits.test])
    counts = data.tokens.counts[used]
    shares = data.class_rows / data.class_rows.sum()
    lines = [
        *dict.fromkeys(note for part in parts.values() if part for note in part.notes),
        *splits.notes,
        f"Rows: {len(splits.train):,} training, {len(splits.val):,} validation, "
        f"{len(splits.test):,} test.",
        "Classes of the training rows: "
        + ", ".join(f"{name} {s:.1%}" for name, s in zip(splits.labels, shares, strict=True))
        + ".",
        f"Tokens in a text: median {np.median(counts):.0f}, longest {counts.max():,}. "
        f"Vocabulary: {data.tokenizer.size:,}.",
    ]
    findings = {
        "Left out by data.split.train_rows or test_rows": len(splits.texts) - len(used),
        "Rows that repeat a text (kept on one side of a generated split)": splits.duplicates,
        "Test rows whose text is also in the training part": splits.overlap,
        f"Texts cut at data.max_tokens={data.max_tokens}": (counts > data.max_tokens).sum(),
    }
    lines += [f"{what}: {rows:,}." for what, rows in findings.items() if rows]
    for where, part in parts.items():
        lines += describe_skipped(part.skipped, where) if part else []
    return lines
