import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from lightning_attnsent import UserError
from lightning_attnsent.inference.texts import as_texts

TEXTS = ["great food", "rude staff"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_with_one_column_gives_its_cells_and_a_wider_one_is_refused(frame):
    narrow = frame({"text": TEXTS})
    assert as_texts(narrow) == as_texts(narrow["text"]) == TEXTS
    with pytest.raises(UserError, match=r"shape \(2, 2\)"):
        as_texts(frame({"text": TEXTS, "stars": [5, 1]}))


def test_arrays_and_iterators_give_their_texts():
    for texts in (np.array(TEXTS), np.array(TEXTS)[:, None], iter(TEXTS), tuple(TEXTS)):
        assert as_texts(texts) == TEXTS


@pytest.mark.parametrize("texts", [{"text": TEXTS}, None, 5])
def test_what_holds_no_sequence_of_texts_is_refused(texts):
    with pytest.raises(UserError, match="Pass a list"):
        as_texts(texts)
