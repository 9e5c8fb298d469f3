"""The commands of docs/from-question-to-table.md, on the bundled sample with a tiny model."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from lightning_attnsent.cli import app

ROOT = Path(__file__).parents[2]
FEWER_RUNS = {"seed=0,1,2,3,4": "seed=0,1", "folds=10": "folds=2", "range(10)": "range(2)"}
FILES = {"sst2_train": (0, 150), "sst2_val": (150, 200), "sst2_test": (200, 250), "cr": (250, 400)}


def blocks(language):
    page = (ROOT / "docs/from-question-to-table.md").read_text(encoding="utf-8")
    return "".join(re.findall(rf"```{language}\n(.*?)```", page, re.S))


def leaderboard(path):
    (board,) = json.loads(path.read_bytes())["leaderboards"]
    return board


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_the_walkthrough_ends_in_a_paper(command, tiny, python, tmp_path):
    header, *rows = (ROOT / "data/sample.csv").read_text(encoding="utf-8").splitlines()
    for name, (start, end) in FILES.items():
        lines = [header, *rows[start:end]]
        (tmp_path / f"{name}.csv").write_text("\n".join(lines), encoding="utf-8")
    (tmp_path / "paper.tex").write_text(blocks("latex"))
    script = blocks("bash").replace("\\\n", "")
    for many, few in FEWER_RUNS.items():
        script = script.replace(many, few)

    for line in script.splitlines():
        line, _, output = line.partition(" > ")
        program, *arguments = shlex.split(line)
        if program == "python":
            assert command(*arguments[1:], *tiny, "embedding=learned") == 0
        elif program == "attnsent":
            done = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert done.exit_code == 0 and "Page: " in done.output
            (tmp_path / (output or "printed.txt")).write_text(done.stdout, encoding="utf-8")
        else:
            subprocess.run([program, *arguments], cwd=tmp_path, check=True, capture_output=True)

    assert (tmp_path / "paper.pdf").exists()
    first, second = leaderboard(tmp_path / "cr/comparison.json")["entries"]
    assert first["folds"] == second["folds"] == [0, 1] and second["p_value"] is not None
    assert leaderboard(tmp_path / "sst2/comparison.json")["data"] == "sst2_train"

    other = leaderboard(tmp_path / "sst2/comparison-cr.json")
    assert other["data"] == "cr.csv, trained on sst2_train"
    entry = other["entries"][0]
    evaluated = [
        json.loads(CliRunner().invoke(app, ["evaluate", run, "--input", "cr.csv", "--json"]).stdout)
        for run in entry["runs"]
    ]
    assert entry["test_score"] == pytest.approx(sum(e["accuracy"] for e in evaluated) / 2)

    program = "from lightning_attnsent.cli import main; main()"
    done = python("-X", "importtime", "-c", program, "compare", "cr", "--json")
    assert json.loads(done.stdout)["leaderboards"] and "Page: " in done.stderr
    assert not re.search(r"\| +torch$", done.stderr, re.M)
