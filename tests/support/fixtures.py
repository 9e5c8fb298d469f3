import os
import signal
import sys
import tarfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def probes_on_the_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)


@pytest.fixture
def released(tmp_path, request):
    """What a release stored, unpacked into `tmp_path`: see fixtures/make_runs.sh. Its format is 1,
    or the fixture's parameter."""
    name = f"fixtures/format{getattr(request, 'param', 1)}.tar.xz"
    with tarfile.open(Path(__file__).parents[1] / name) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def command(monkeypatch, tmp_path):
    """The command line, without the seconds that a new process takes. Returns the exit status."""
    from lightning_attnsent.integrations.app import main

    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["train.py", *map(str, arguments)])
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            main()
        except SystemExit as exit:
            return exit.code
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        return 0

    return run
