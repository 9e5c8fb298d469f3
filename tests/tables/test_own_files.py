"""However a table was saved, it gives the clean file's rows or an error that names the remedy."""

import csv
import gzip
import io
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from lightning_attnsent.data.labelled import read_labelled
from lightning_attnsent.errors import UserError
from lightning_attnsent.tables.reader import open_table

TEXTS = [
    "Lovely café, and the crème brûlée was worth the wait",
    'They call it "fresh"; it isn’t',
    "Two lines\nof praise for the kitchen",
    "NA",
    "null",
    "comment",
    "Would come back for the noodles",
    "Cold soup and a rude waiter",
    "Kind staff",
    "Never again",
]
LABELS = ["good", "bad"] * 5
ROWS = [list(row) for row in zip(TEXTS, LABELS, strict=True)]
HEADER = ["text", "label"]


def as_csv(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def save(folder, content, name="reviews.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def assert_clean(data):
    assert (data.texts, data.labels) == (TEXTS, LABELS)


CLEAN = as_csv([HEADER, *ROWS])
JSON_LINES = "".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in ROWS)
SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.txt": as_csv([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "windows.csv": CLEAN.encode("cp1252"),
    "semicolons.CSV": as_csv([HEADER, *ROWS], delimiter=";"),
    "old-mac.csv": CLEAN.replace("\r\n", "\r"),
    "blank-rows.csv": as_csv([[], HEADER, *ROWS[:2], [], [" "], *ROWS[2:], ["", ""]]),
    "title.csv": as_csv([["Reviews"], ["Exported by", "Ana"], [], HEADER, *ROWS]),
    "no-header.csv": as_csv(ROWS),
    "label-first.csv": as_csv([row[::-1] for row in ROWS], quoting=csv.QUOTE_ALL),
    "own-names.csv": as_csv([["Avis", "Note"], *ROWS]),
    "title-and-own-names.csv": as_csv([["Mars"], ["Avis", "Note"], *ROWS]),
    "loose-names.csv": as_csv([[" Review Text ", "SENTIMENT"], *ROWS]),
    "joined-exports.csv": as_csv([HEADER, *ROWS[:4], HEADER, *ROWS[4:]]),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "records.jsonl": JSON_LINES,
    "array.json": json.dumps([{"text": text, "label": label} for text, label in ROWS], indent=2),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, name):
    assert_clean(read_labelled(save(tmp_path, SAVED[name], name)))


@pytest.mark.parametrize("name", ["clean.csv", "no-header.csv", "packed.csv.gz", "records.jsonl"])
def test_standard_input_needs_no_suffix(tmp_path, monkeypatch, name):
    with save(tmp_path, SAVED[name]).open() as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        assert_clean(read_labelled(Path("-")))


def test_parquet(tmp_path):
    pq.write_table(pa.table({"text": TEXTS, "label": LABELS}), tmp_path / "reviews.parquet")
    assert_clean(read_labelled(tmp_path / "reviews.parquet"))


def test_a_workbook_is_read_from_the_sheet_that_has_the_table(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "reviews.xlsx") as book:
        book.add_worksheet("Empty")
        book.add_worksheet("Notes").write_column(0, 0, [f"Note {i}" for i in range(50)])
        sheet = book.add_worksheet("Data")
        for y, row in enumerate([["March"], HEADER, *ROWS], 2):
            sheet.write_row(y, 1, row)
    data = read_labelled(tmp_path / "reviews.xlsx")
    assert_clean(data)
    assert "'Data'" in data.notes[0]


def test_a_folder_per_class(tmp_path):
    for number, (text, label) in enumerate(ROWS):
        (tmp_path / label).mkdir(exist_ok=True)
        save(tmp_path / label, text, f"{number}.txt")
    save(tmp_path / "good", b"\0", ".DS_Store")
    save(tmp_path / "good", b"\0", "photo.jpg")
    data = read_labelled(tmp_path)
    assert sorted(map(list, zip(data.texts, data.labels, strict=True))) == sorted(ROWS)
    assert data.skipped == {"not a .txt file": 1}


def test_a_folder_of_splits_is_not_taken_for_classes(tmp_path):
    (tmp_path / "train/good").mkdir(parents=True)
    save(tmp_path / "train/good", "Kind staff", "1.txt")
    with pytest.raises(UserError, match="subfolder per class"):
        read_labelled(tmp_path)


def test_stray_quotes_in_tab_separated_lines_are_text(tmp_path):
    texts = ['" Opens here', "Plain\x85 one", 'closes here"', '"Fine" they said', '"Never closed']
    content = "".join(f"{text}\t{i % 2}\n" for i, text in enumerate(texts))
    assert read_labelled(save(tmp_path, content, "sentences.txt")).texts == texts


PROSE = [
    ["Slow, but good", "Cheap, too", "Yes, yes"],
    ["Fine", "Style, charm, class", "Dull"],
    ['"A', "", 'b"'],
]


@pytest.mark.parametrize("texts", PROSE)
def test_plain_text_has_a_text_per_line(tmp_path, texts):
    with open_table(save(tmp_path, "\n".join(texts) + "\n\n", "lines.txt")) as table:
        assert list(table.rows) == [[text] for text in texts]


def test_a_single_column_may_have_a_title_and_bare_commas(tmp_path):
    with open_table(save(tmp_path, "March report\n\ntext\nSlow, but good\nFine\n")) as table:
        assert (table.names, list(table.rows)) == (["text"], [["Slow, but good"], ["Fine"]])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_first_accent_may_come_late(tmp_path, encoding):
    content = "text,label\n" + "A plain sentence about dinner,good\n" * 10_000 + "It’s a café,bad\n"
    assert read_labelled(save(tmp_path, content.encode(encoding))).texts[-1] == "It’s a café"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
def test_chinese(tmp_path, encoding):
    content = "评论,情感\n" + "这家餐厅非常好吃,正面\n服务太差了，再也不来,负面\n" * 5
    data = read_labelled(save(tmp_path, content.encode(encoding)))
    assert (data.texts[1], data.labels) == ("服务太差了，再也不来", ["正面", "负面"] * 5)


@pytest.mark.parametrize("seed", range(30))
def test_random_cells_survive_any_dialect(tmp_path, seed):
    rng = random.Random(seed)
    pieces = ["good", "café", "好", "😀", " ", ",", ";", '"', "\n", "\r\n", "|", "\\", "\u2028"]
    rows = [
        [f"{i:03}", "a" + "".join(rng.choices(pieces, k=rng.randrange(12))), rng.choice("01")]
        for i in range(rng.randrange(1, 40))
    ]
    content = as_csv([["id", *HEADER], *rows], delimiter=rng.choice(",;\t|"))
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16"])
    with open_table(save(tmp_path, content.encode(encoding))) as table:
        assert list(table.rows) == rows


REFUSED = {
    "empty.csv": ("", "is empty"),
    "only-header.csv": ("text,label\n", "no row with both"),
    "open-quote.csv": ('text,label\nFine,1\n"Open,0\nNext,1\n', "line 3 has an unclosed"),
    "swallowing.csv": ('text,label\n"Open,0\nNext,1\n"Quoted",0\n', "line 2 has an unclosed"),
    "ragged.csv": ("text,label\nFine,1\nSlow, but good,1\n", "Row 3 has 3 cells"),
    "mixed.csv": (CLEAN.encode() * 999 + CLEAN.encode("cp1252"), "UTF-8"),
    "no-bom.csv": ("text,label\nFine,1\n".encode("utf-16-le"), "UTF-8"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-20], "ended before"),
    "cut.jsonl": (JSON_LINES[:-9], "Line 10 is not JSON"),
    "cut.parquet": (b"PAR1 and no more", "Export it again"),
    "cut.xlsx": (b"PK\x03\x04 and no more", "not a readable workbook"),
    "doubtful.csv": (as_csv([["How was your meal?", "Verdict"], *ROWS]), "header or data"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_damaged_or_ambiguous_file_is_refused_with_the_reason(tmp_path, name):
    content, reason = REFUSED[name]
    with pytest.raises(UserError, match=reason):
        read_labelled(save(tmp_path, content, name))


def test_naming_a_column_settles_a_doubtful_header(tmp_path):
    path = save(tmp_path, REFUSED["doubtful.csv"][0])
    assert_clean(read_labelled(path, text_column="how was your meal?"))
    assert read_labelled(path, text_column=1).texts[0] == "How was your meal?"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"absent\.csv"):
        read_labelled(tmp_path / "absent.csv")
