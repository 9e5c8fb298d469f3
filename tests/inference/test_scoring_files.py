"""Each input row comes out once, in order and unchanged, with its prediction."""

import csv
import io
import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.results import Prediction
from lightning_attnsent.inference.scoring import score_file
from lightning_attnsent.inference.streaming import BLOCK_ROWS
from lightning_attnsent.tables.reader import open_table
from lightning_attnsent.tables.writers import write_table

LABELS = ["bad", "good"]
ADDED = ["prediction", "confidence", "probability_bad", "probability_good", "flag"]


def predict(texts):
    sure = Prediction("good", 0.75, {"bad": 0.25, "good": 0.75})
    empty = Prediction("bad", 0.5, {"bad": 0.5, "good": 0.5}, "empty")
    return [sure if text else empty for text in texts]


def read(path):
    with open_table(path) as table:
        return table.names, [list(row) for row in table.rows]


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "in.csv"
    path.write_bytes('id,text\n007," Two\nlines, 好 "\n-5,\n1.50,NA\n'.encode())
    return path


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet", "xlsx", "csv.gz", "jsonl.gz"])
def test_rows_come_back_unchanged_in_every_format(source, suffix):
    output = source.with_name(f"out.{suffix}")
    counts = score_file(predict, LABELS, source, output, unsure_below=0.6)
    names, rows = read(output)
    assert names == ["id", "text", *ADDED]
    assert [row[:2] for row in rows] == [["007", " Two\nlines, 好 "], ["-5", ""], ["1.50", "NA"]]
    assert [(row[2], float(row[3]), row[-1]) for row in rows[:2]] == [
        ("good", 0.75, ""),
        ("bad", 0.5, "empty; unsure"),
    ]
    assert counts == {"rows": 3, "empty": 1, "unsure": 1}


def test_a_pipe_gets_only_the_table(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"Slow, but good\n\nFine\n")))
    score_file(predict, LABELS, Path("-"), None)
    out, err = capsys.readouterr()
    assert [row[0] for row in csv.reader(io.StringIO(out))][1:] == ["Slow, but good", "", "Fine"]
    assert "Text column" in err


def test_a_long_file_is_scored_in_blocks_and_in_order(source):
    texts = [f"Review {i}" for i in range(2 * BLOCK_ROWS + 1)]
    source.write_text("\n".join(["text", *texts]))
    sizes = []
    output = source.with_name("out.csv")
    score_file(lambda block: sizes.append(len(block)) or predict(block), LABELS, source, output)
    assert sizes == [BLOCK_ROWS, BLOCK_ROWS, 1]
    assert [row[0] for row in read(output)[1]] == texts


def test_scoring_a_scored_file_keeps_the_earlier_columns(source):
    once, twice = source.with_name("once.csv"), source.with_name("twice.csv")
    score_file(predict, LABELS, source, once)
    score_file(predict, LABELS, once, twice)
    assert read(twice)[0] == ["id", "text", *ADDED, *(f"{name}_2" for name in ADDED)]


def test_parquet_keeps_its_types(tmp_path):
    columns = {"day": [date(2024, 3, 1), None], "price": [Decimal("1.50"), None], "tags": [[1], []]}
    table = pa.table({"text": ["Fine", None], **columns})
    pq.write_table(table, tmp_path / "in.parquet")
    for suffix in ("parquet", "xlsx", "jsonl", "csv"):
        score_file(predict, LABELS, tmp_path / "in.parquet", tmp_path / f"out.{suffix}")
    assert pq.read_table(tmp_path / "out.parquet").select(table.column_names) == table


def test_json_keeps_its_values_and_a_key_that_comes_late(tmp_path):
    source, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text('{"text": "Cut \\ud83d"}\n' * 1500 + '{"text": "Fine", "user": {"id": 7}}')
    score_file(predict, LABELS, source, output)
    assert json.loads(output.read_text().splitlines()[-1])["user"] == {"id": 7}


def test_formulas_stay_text(tmp_path):
    formulas, harmless = ["=1+1", "@SUM(A1)", "-2+3", "+A1", "\t=1"], ["-5", "+1.5e3", "007", "-"]
    for name in ("out.csv", "out.xlsx"):
        write_table(tmp_path / name, {"text": formulas + harmless})
    quoted = [f"'{formula}" for formula in formulas]
    written = csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert list(written)[1:] == [[text] for text in quoted + harmless]
    for name in ("out.csv", "out.xlsx"):
        assert read(tmp_path / name)[1] == [[text] for text in formulas + harmless]


def test_excel_never_cuts_a_text_short(tmp_path):
    with pytest.raises(UserError, match="does not fit Excel"):
        write_table(tmp_path / "out.xlsx", {"text": ["a" * 40_000]})
    assert not list(tmp_path.iterdir())


def test_the_output_never_replaces_the_input(source):
    link = source.with_name("link.csv")
    link.symlink_to(source)
    for output in (source, link):
        with pytest.raises(UserError, match="is the input"):
            score_file(predict, LABELS, source, output)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_failure_leaves_the_earlier_output(source, suffix):
    source.write_text("id,text\n" + "1,Fine\n" * (BLOCK_ROWS + 1) + '2,"Open\n')
    output = source.with_name(f"out.{suffix}")
    output.write_text("earlier")
    with pytest.raises(UserError, match="unclosed"):
        score_file(predict, LABELS, source, output)
    assert output.read_text() == "earlier"
    assert set(source.parent.iterdir()) == {source, output}


def test_a_wrong_suffix_is_refused(source):
    with pytest.raises(UserError, match=r"\.parquet"):
        score_file(predict, LABELS, source, source.with_name("out.pdf"))
