"""However a table was saved, it gives the clean file's rows or an error that names the remedy."""

import csv
import gzip
import io
import json
import random
import re
import zipfile
from pathlib import Path

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from lightning_attnsent.data.labelled import read_labelled
from lightning_attnsent.data.sources import OwnFiles
from lightning_attnsent.errors import UserError
from lightning_attnsent.tables.reader import open_table
from lightning_attnsent.tables.writers import read_back, write_table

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


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def as_json_lines(record):
    return "".join(json.dumps(record(text, label)) + "\n" for text, label in ROWS)


def assert_clean(data):
    assert (data.texts, data.labels) == (TEXTS, LABELS)


CLEAN = as_csv([HEADER, *ROWS])
RECORDS = [{"text": text, "label": label} for text, label in ROWS]
JSON_LINES = as_json_lines(lambda text, label: {"text": text, "label": label})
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
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"message": "ok", "result": {"reviews": RECORDS}}),
    "lists.json": json.dumps({"text": TEXTS, "label": LABELS}),
    "nested.jsonl": as_json_lines(lambda t, y: {"review": {"text": t, "stars": 1}, "label": y}),
    "doccano.jsonl": as_json_lines(lambda t, y: {"text": t, "label": [y]})
    + '{"text": "Unseen", "label": []}',
    "doccano.csv": as_csv([HEADER, *([t, [y]] for t, y in ROWS), ["Unseen", []]]),
    "spacy.jsonl": as_json_lines(lambda t, y: {"text": t, "cats": {"good": 0, "bad": 0, y: 1.0}}),
    "prodigy.jsonl": as_json_lines(lambda t, y: {"text": t, "label": y, "answer": "accept"})
    + '{"text": "Wrong", "label": "good", "answer": "reject"}',
    "packed.csv.zip": zipped({"a/a.csv": CLEAN, "a/README.txt": "Hi", "__MACOSX/a/._a.csv": "x"}),
    "prefixed.csv": as_csv(
        [["text", "shop_sentiment", "shop_sentiment_confidence"], *([*row, 1] for row in ROWS)]
    ),
    "amazon.csv": as_csv([["reviewText", "overall", "verified"], *([*row, 1] for row in ROWS)]),
    "turk.csv": as_csv(
        [
            ["Input.text", "Input.label", "Answer.html"],
            *([t, y, f"<b>{t}</b>" * 3] for t, y in ROWS),
        ]
    ),
    "numbered.csv": pandas.DataFrame(ROWS).to_csv(),
    "numbered-without-index.csv": pandas.DataFrame(ROWS).to_csv(index=False),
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
    save_classes(tmp_path, ROWS)
    save(tmp_path / "good", b"\0", ".DS_Store")
    save(tmp_path / "good", b"\0", "photo.jpg")
    data = read_labelled(tmp_path)
    assert sorted(map(list, zip(data.texts, data.labels, strict=True))) == sorted(ROWS)
    assert data.skipped == {"not a .txt file": 1}


def save_classes(folder, rows):
    for number, (text, label) in enumerate(rows):
        (folder / label).mkdir(parents=True, exist_ok=True)
        save(folder / label, text, f"{number}.txt")


def test_class_folders_below_train_and_test_are_those_parts(tmp_path):
    save_classes(tmp_path / "train", [*ROWS[:6], ["No verdict", "unsup"]])
    save_classes(tmp_path / "Test", ROWS[6:])
    source = OwnFiles(tmp_path)
    corpus = source.load()
    assert sorted(corpus.train.texts) == sorted(TEXTS[:6])
    assert sorted(corpus.test.texts) == sorted(TEXTS[6:])
    assert set(corpus.train.labels) == set(read_labelled(tmp_path).labels) == {"good", "bad"}
    assert list(source.unlabelled()) == ["No verdict"]


def test_train_and_test_are_not_taken_for_classes(tmp_path):
    save_classes(tmp_path, [["Kind staff", "train"], ["Never again", "test"]])
    with pytest.raises(UserError, match="no label: 2"):
        read_labelled(tmp_path)


def test_a_class_may_be_called_train(tmp_path):
    save_classes(tmp_path, [["Late again", "train"], ["Crowded", "bus"]])
    assert OwnFiles(tmp_path).load().train.labels == ["bus", "train"]


def test_a_zip_of_class_folders(tmp_path):
    path = save(tmp_path, zipped({f"all/{b}/{i}.txt": a for i, (a, b) in enumerate(ROWS)}), "a.zip")
    assert sorted(read_labelled(path).texts) == sorted(TEXTS)


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table"])
@pytest.mark.parametrize("index", [range(10), [f"id{i}" for i in range(10)]])
def test_every_json_layout_of_pandas(tmp_path, orient, index):
    content = pandas.DataFrame(ROWS, index, HEADER).to_json(orient=orient, indent=1)
    assert_clean(read_labelled(save(tmp_path, content, "reviews.json")))


def test_a_field_inside_an_object_can_be_named_and_the_object_stays_whole(tmp_path):
    records = [{"review": {"avis": text}, "label": label} for text, label in ROWS]
    path = tmp_path / "reviews.parquet"
    pq.write_table(pa.Table.from_pylist(records), path)
    assert_clean(read_labelled(path, text_column="review.avis"))
    with open_table(path, ["review.avis"]) as table:
        assert next(table.rows) == [{"avis": TEXTS[0]}, "good", TEXTS[0]]
    for column in (None, "review"):
        with pytest.raises(UserError, match="object"):
            read_labelled(path, text_column=column)


LINES = [f"Visit{i} was {'odd, ' * (i % 3)}worth it: {i} times ." for i in range(30)]


@pytest.mark.parametrize("labels", [["0", "1"], ["-1", "+1"], ["joy", "anger"]])
@pytest.mark.parametrize(
    "form",
    ["{1} {0}", "{0} {1}", "__label__{1} {0}", "{1}: {0}", "{0}@{1}", "{1},{0}", "{0} - {1}"],
)
def test_a_line_may_start_or_end_with_its_label(tmp_path, form, labels):
    content = "\n".join(map(form.format, LINES, labels * 15))
    data = read_labelled(save(tmp_path, content, "lines.train"))
    assert (data.texts, data.labels) == (LINES, labels * 15)


def test_prose_is_not_taken_for_labelled_lines(tmp_path):
    with pytest.raises(UserError, match="one column"):
        read_labelled(save(tmp_path, "\n".join(LINES), "lines.txt"))


LEGACY = {
    "cp1250": "Żałuję że tu przyszłam, jedzenie było zimne a obsługa niemiła",
    "mac_roman": "Très déçu par le café, la crème brûlée était délicieuse",
    "koi8_r": "Очень вкусная еда и приятное обслуживание, придём ещё",
    "cp1253": "Το φαγητό ήταν πολύ νόστιμο και η εξυπηρέτηση άψογη",
    "big5": "這家餐廳的東西非常好吃，服務也很親切，我們還會再來",
}


@pytest.mark.parametrize("encoding", LEGACY)
def test_legacy_encodings(tmp_path, encoding):
    content = as_csv([HEADER, [LEGACY[encoding], "1"], [LEGACY[encoding][:20], "0"]])
    assert read_labelled(save(tmp_path, content.encode(encoding))).texts[0] == LEGACY[encoding]


def test_a_named_encoding_is_used_and_checked(tmp_path):
    path = save(tmp_path, "text,label\nnaïve,1\nFine,0\n".encode("cp850"))
    assert OwnFiles(path, encoding="cp850").load().train.texts[0] == "naïve"
    for encoding, reason in [("utf-8", "Line 2 has a byte"), ("klingon", "not an encoding")]:
        with pytest.raises(UserError, match=reason):
            read_labelled(path, encoding=encoding)


@given(st.lists(st.text("'=+-@ \t\n\r\",1a.é"), min_size=1))
def test_our_own_csv_reads_back_exactly_and_holds_no_formula(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "own.csv"
    texts = [*texts, "@shop", "'@shop", "'tis", "++"]
    write_table(path, {"id": range(len(texts)), "text": texts})
    assert read_back(path, "text") == [texts]
    with open_table(path) as table:
        assert [row[1] for row in table.rows] == texts
    with path.open(newline="", encoding="utf-8") as file:
        assert not any(re.match(r"\s*([=@]|[-+].*a)", row[1]) for row in csv.reader(file))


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
    "mixed.csv": (CLEAN.encode() * 999 + CLEAN.encode("cp1252"), "Line 11,990 has a byte"),
    "stray.csv": (
        "text,label\nTrès bon café,positive\nCrème brûlée,positive\n".encode()
        + b"it\x92s bad,negative\n",
        "Line 4 has a byte.*data.encoding",
    ),
    "two.zip": (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "several tables"),
    "two.json": (json.dumps({"train": RECORDS, "test": RECORDS}), "several tables"),
    "several.jsonl": ('{"text": "Hm", "label": ["good", "bad"]}', "several labels"),
    "several.txt": ("__label__a __label__b One\n__label__a Two\n", "several labels"),
    "studio.json": (
        json.dumps([{"id": 1, "annotations": [{"result": []}], "data": {"text": "Kind staff"}}]),
        "Label Studio",
    ),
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
