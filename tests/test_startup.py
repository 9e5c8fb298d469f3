import os

PROGRAM = """
import atexit, gc
from lightning_attnsent.startup import quick_imports, write_utf8
atexit.register(lambda: print(gc.get_freeze_count()))
write_utf8()
with quick_imports():
    import json
print("😡", gc.isenabled(), gc.get_freeze_count() > 0)
"""


def test_an_emoji_survives_cp1252_and_nothing_stays_frozen_at_exit(python):
    done = python("-c", PROGRAM, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.stdout.split() == ["😡", "True", "True", "0"]
