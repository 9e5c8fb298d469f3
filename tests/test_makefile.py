import shutil
import subprocess
from pathlib import Path

import pytest

OLD_PYTHON = "#!/bin/sh\nexit 1\n"  # fails the version check
NEW_PYTHON = """#!/bin/sh
if [ "$*" = "-m venv --clear .venv" ]; then cp "$0" .venv/bin/python; cp "$0" .venv/bin/pip; fi
"""


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_wrong_python_is_named_and_its_environment_is_not_reused(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "Makefile", tmp_path)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    files = dict.fromkeys(["old", ".venv/bin/python", ".venv/bin/pip"], OLD_PYTHON)
    for name, text in (
        files | {"new": NEW_PYTHON, "pyproject.toml": "", "constraints.txt": ""}
    ).items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def make(python):
        line = ["make", "train", f"PYTHON={python}"]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)

    refused = make("./old")
    assert refused.returncode and "make train PYTHON=python3.14" in refused.stderr
    assert make("./new").returncode == 0
    assert (tmp_path / ".venv/bin/python").read_text() == NEW_PYTHON
