import numpy as np
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from torchtext.data.utils import get_tokenizer

from lightning_attnsent.integrations.torchtext import BasicEnglish
from lightning_attnsent.text.pretrained import HubTokenizer
from lightning_attnsent.text.tokens import Tokenizer
from lightning_attnsent.text.vocabulary import Words

PARTS = [
    *"ab É好'’.,:;!()\"\n\t\x1c\x85\xa0…´\u0301",
    "n't",
    "<br />",
    "good",
    "ness",
    "👍🏽",
    "[UNK]",
    *["&", "amp;", "&#39;", "&nbsp;", "&eacute;", "<br", "/>", "<b>", *"\xad\u200b\u200d\ufe0f😡"],
]
TEXTS = st.lists(st.sampled_from(PARTS), max_size=25).map("".join)


def words(text, recipe=None):
    return (recipe or Words()).fit([text]).encode(text).tokens


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Wasn't GOOD, isn’t bad :)", ["was", "n't", "good", ",", "is", "n't", "bad", ":)"]),
        ("it's 5/5<br />:-( <3", ["it's", "5", "/", "5", ":-(", "<3"]),
        ("很好吃ok👍🏽👍", ["很", "好", "吃", "ok", "👍🏽", "👍"]),
        ("Очень вкусно, बहुत अच्छा", ["очень", "вкусно", ",", "बहुत", "अच्छा"]),
        ("note:perfect", ["note", ":", "perfect"]),
    ],
)
def test_the_default_keeps_negations_emoticons_and_every_script(text, expected):
    assert words(text) == expected


@given(TEXTS)
def test_basic_english_equals_torchtexts(text):
    assert words(text, BasicEnglish()) == get_tokenizer("basic_english")(text)


@pytest.fixture(scope="module", params=["words", "basic_english", "word pieces"])
def tokenizer(request, hub_model):
    recipe = {
        "words": Words(),
        "basic_english": BasicEnglish(),
        "word pieces": HubTokenizer(str(hub_model)),
    }
    return Tokenizer(recipe[request.param].fit([" ".join(PARTS)]).to_str(), max_tokens=12)


@given(texts=st.lists(TEXTS, min_size=1, max_size=4))
def test_training_explaining_and_export_give_the_same_ids(tokenizer, texts):
    tokens, exported = (
        tokenizer.encode(texts),
        tokenizers.Tokenizer.from_str(tokenizer.standalone()),
    )
    in_bulk = tokenizer.encode([*texts, "good " * 5000])[np.arange(len(texts))]
    assert in_bulk.counts.tolist() == tokens.counts.tolist()
    for row, text in enumerate(texts):
        assert (in_bulk.padded(np.array([row])) == tokens.padded(np.array([row]))).all()
        ids, segmented = tokens.padded(np.array([row]))[0].tolist(), tokenizer.segment(text)
        assert ids == segmented.ids.tolist() == (exported.encode(text).ids or [tokenizer.unknown])
        edges = [edge for span in segmented.spans for edge in span]
        assert edges == sorted(edges)


def test_word_pieces_are_merged_into_the_users_words(hub_model):
    text = " My  GOODNESS!"
    segmented = Tokenizer(HubTokenizer(str(hub_model)).fit([]).to_str(), 99).segment(text)
    assert [text[start:end] for start, end in segmented.spans] == ["My", "GOODNESS", "!"]
    assert segmented.words.tolist() == [0, 0, 1, 1, 2]


def test_a_full_vocabulary_does_not_give_away_the_label_of_a_sorted_file():
    """Or the unknown token would stand for the class that comes last."""
    texts = [f"{label}{i}" for label in ("bad", "good") for i in range(500)]
    known = Words(max_size=501).fit(texts).get_vocab()
    assert 200 < sum(word.startswith("bad") for word in known) < 300
    assert Words(max_size=501).fit(texts[::-1]).get_vocab() == known


def test_the_vocabulary_keeps_the_commonest_words():
    fitted = Words(max_size=3).fit(["b a, c", "A! b a"])
    assert [fitted.id_to_token(i) for i in (1, 2, 3)] == ["a", "b", None]


@pytest.fixture(scope="module", params=["words", "word pieces"])
def recipe(request, hub_model):
    return Words() if request.param == "words" else HubTokenizer(str(hub_model))


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("isn&#39;t good &amp; cheap<br>bought", "isn't good & cheap bought"),
        ("<p>&amp;quot;caf&eacute;&quot;&nbsp;<b>bad</b><BR />food</p>", '"café" bad food'),
        ("\ufeffgo\xadod\ufe0f fo\u200bod", "good food"),
    ],
)
def test_markup_and_invisible_characters_give_the_tokens_of_the_clean_text(recipe, typed, clean):
    tokenizer = Tokenizer(recipe.fit([typed]).to_str(), 99)
    assert tokenizer.encode([typed]).ids.tolist() == tokenizer.encode([clean]).ids.tolist()


def test_words_are_shown_as_typed(recipe):
    text = "go\xadod &amp; caf&eacute;<br>food"
    spans = Tokenizer(recipe.fit([text]).to_str(), 99).segment(text).spans
    assert [text[start:end] for start, end in spans] == ["go\xadod", "&amp;", "caf&eacute;", "food"]


def test_a_pretrained_tokenizer_loses_no_emoji_script_or_neighbouring_word(hub_model):
    fitted = HubTokenizer(str(hub_model)).fit(["好吃"])
    tokens = fitted.encode("good😍😡 好吃 bad⌘", add_special_tokens=False).tokens
    assert [token.strip() for token in tokens] == ["good", "😍", "😡", "好", "吃", "bad", "[UNK]"]


@pytest.mark.parametrize("text", ["好" * 5_000_000, " " * 70_000 + "好" * 500_000], ids=len)
def test_only_the_beginning_of_a_huge_text_is_tokenized(recipe, text):
    tokenizer = Tokenizer(recipe.fit(["好"]).to_str(), 4096)
    assert len(tokenizer._start_of(text)) <= 120_000
    tokens = tokenizer.encode([text])
    assert tokens.ids.tolist() == tokenizer.segment(text).ids.tolist()
    assert tokens.lengths[0] == 4096 < tokens.counts[0] and tokenizer.unknown not in tokens.ids
