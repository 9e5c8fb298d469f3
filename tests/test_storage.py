import importlib
import json
from pathlib import Path

import pytest

from lightning_attnsent import UserError
from lightning_attnsent.storage import cached, key_of


def entry(value):
    return cached("test", "key", lambda p: p.write_text(value), lambda p: json.loads(p.read_text()))


def test_an_entry_is_reused_unless_it_was_cut_short(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTNSENT_CACHE", str(tmp_path))
    assert entry("[1]") == entry("[2]") == [1]
    (tmp_path / "test" / key_of("key")).write_text("[1")
    assert entry("[3]") == [3]


def test_a_cache_that_cannot_be_written_gets_one_line(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ATTNSENT_CACHE", str(tmp_path / "file"))
    with pytest.raises(UserError, match=r"^[^\n]*set ATTNSENT_CACHE[^\n]*$"):
        entry("[1]")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's always full device")
def test_a_full_disk_gets_one_line():
    with pytest.raises(UserError, match=r"No space left.*Free some space"):
        cached("test", "full", lambda _: Path("/dev/full").write_text("x"), Path.read_text)


def test_a_recipes_key_follows_its_settings_and_its_code(tmp_path, monkeypatch):
    code = "import dataclasses\n@dataclasses.dataclass\nclass Recipe:\n    size: int\n"
    (tmp_path / "own_recipe.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    recipe = importlib.import_module("own_recipe").Recipe
    key = key_of(recipe(1))
    assert key == key_of(recipe(1)) != key_of(recipe(2))
    (tmp_path / "own_recipe.py").write_text(code + "    def fit(self): ...\n")
    assert key != key_of(recipe(1))
