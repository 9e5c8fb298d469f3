"""Columns are found or asked for, labels stay as written, and no row goes uncounted."""

import pytest

from lightning_attnsent.data.labelled import (
    MAX_CLASSES,
    MAX_TEXT_CHARACTERS,
    label_key,
    read_labelled,
)
from lightning_attnsent.errors import UserError


@pytest.fixture
def read(tmp_path):
    def read(content, **settings):
        if not isinstance(content, str):
            content = "text,label\n" + "".join(f"Some text,{label}\n" for label in content)
        (tmp_path / "reviews.csv").write_text(content, encoding="utf-8")
        return read_labelled(tmp_path / "reviews.csv", **settings)

    return read


def test_spellings_merge_into_the_commonest(read):
    labels = ["good", "Good", " Good ", "GOOD", "4.0", "4", "4", "-1", "★★", "👍"]
    assert read(labels).labels == ["Good"] * 4 + ["4"] * 3 + ["-1", "★★", "👍"]


def test_different_labels_keep_different_keys():
    labels = ["1", "-1", "10", "1.5", "1,2", "1,20", "0", "+", "-", ".", "★", "★★", "none"]
    assert len(set(map(label_key, labels))) == len(labels)


def test_a_map_merges_and_drops_labels(read):
    data = read(["1", "2.0", "3", "5"], label_map={1: "bad", 2: "bad", 3: None, "six": "good"})
    assert data.labels == ["bad", "bad", "5"]
    assert data.skipped == {"dropped by the label map": 1}
    assert any("six" in note for note in data.notes)


def test_every_skipped_row_is_counted(read):
    data = read("Title\ntext,label\nFine,1\n ,1\nOdd,\nOdder,#N/A\nShort\n\n")
    assert data.texts == ["Fine"]
    assert data.skipped == {"above the header": 1, "no text": 1, "no label": 3, "blank": 1}


def test_the_chosen_columns_are_reported(read):
    data = read("id,Title,Body,stars,sentiment\n1,Hm,A longer story,4,good\n")
    assert data.notes[0] == "Text column: 'Body'. Label column: 'sentiment'."


@pytest.mark.parametrize("column", ["mood", " MOOD", 3, "3"])
def test_a_column_is_given_by_name_or_number(read, column):
    assert read("text,city,mood\nFine,Oslo,glad\n", label_column=column).labels == ["glad"]


@pytest.mark.parametrize("column", [None, "absent", 0, 4, "text"])
def test_an_unclear_column_lists_the_columns(read, column):
    with pytest.raises(UserError, match=r"1 'text', 2 'city', 3 'mood'.*--label-column"):
        read("text,city,mood\nFine,Oslo,glad\n", label_column=column)


@pytest.mark.parametrize("rows", [100, MAX_CLASSES + 1])
def test_ids_are_refused_as_labels(read, rows):
    with pytest.raises(UserError, match="different values"):
        read(range(rows))


def test_a_text_may_have_100_000_words_but_no_more_than_the_limit(read):
    assert len(read(f"text,label\n{'marvellous ' * 100_000},1\n").texts[0].split()) == 100_000
    with pytest.raises(UserError, match=f"{MAX_TEXT_CHARACTERS:,}"):
        read(f"text,label\n{'a' * (MAX_TEXT_CHARACTERS + 1)},1\n")


@pytest.mark.parametrize(
    "labels", [["1,2", "1,20", "3"], ["joy,anger", "joy"], ["joy; fear", "joy", "fear"]]
)
def test_combinations_of_labels_are_refused(read, labels):
    with pytest.raises(UserError, match="several labels"):
        read([f'"{label}"' for label in labels])


@pytest.mark.parametrize("labels", [["4,0", "4,5", "3,5"], ["Yes, often", "Yes, rarely", "Yes"]])
def test_a_comma_may_be_part_of_a_single_label(read, labels):
    assert read([f'"{label}"' for label in labels]).labels == labels


def test_rows_keep_their_number_below_the_header(read):
    assert read("Title\ntext,label\nFine,1\n,1\nOdd,\nDull,0\n").rows == [1, 4]
