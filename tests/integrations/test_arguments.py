import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from lightning_attnsent import UserError
from lightning_attnsent.integrations.arguments import for_hydra


@pytest.mark.parametrize("name", ["März.csv", "a (1).csv", "a,b.csv", "Bob's.csv", "好 #2.csv"])
def test_a_file_is_named_as_in_any_other_command(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).touch()
    (override,) = OverridesParser.create().parse_overrides(for_hydra([f"data.path={name}"]))
    assert override.value() == name


def test_hydras_own_grammar_is_left_alone():
    typed = ["data.path=a.csv,b.csv", "resume='ü'", "seed=range(3)", "~logger", "--cfg=job"]
    assert for_hydra([*typed, "-m"]) == ["-m", *typed]


def test_what_hydra_cannot_read_is_explained():
    with pytest.raises(UserError, match="Put quotes"):
        for_hydra(["data.label_map={1:mäßig}"])


@pytest.mark.parametrize("name", [r"\\server\share\reviews.csv", r"C:\data\(old)\a.csv"])
def test_a_windows_path_keeps_its_backslashes(name):
    typed = [f"resume={name}", f"data.path=[{name},März.csv]", f"data.path={name},b.csv"]
    one, listed, swept = OverridesParser.create().parse_overrides(for_hydra(typed))
    assert (one.value(), listed.value()) == (name, [name, "März.csv"])
    assert [choice.text for choice in swept.value().list] == [name, "b.csv"]
