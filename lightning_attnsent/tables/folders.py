"""What a folder or a zip archive holds."""

import os
import zipfile
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from lightning_attnsent.errors import UserError

TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".xls")
PART_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def data_parts(folder: Path) -> dict[str, Path]:
    """The subfolders that hold the `train`, `val` and `test` part, if there is one for `train`."""
    inside = sorted(path for path in folder.glob("*") if path.is_dir())
    parts = {
        PART_NAMES[path.name.lower()]: path for path in inside if path.name.lower() in PART_NAMES
    }
    # Without other parts or subfolders, `train` is a class like `bus`.
    is_split = "train" in parts and (len(parts) > 1 or any(parts["train"].glob("*/")))
    return parts if is_split else {}


def unzip(path: Path, stack: ExitStack) -> Path | None:
    """A zip's one table, or else its folder of texts. None for a workbook, which is a zip too."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        if {"[Content_Types].xml", "xl/workbook.xml", "mimetype"} & set(archive.namelist()):
            return None
        folder = Path(stack.enter_context(TemporaryDirectory()))
        try:
            archive.extractall(folder)
        except RuntimeError as error:  # a password, or a rare kind of compression
            raise UserError("Unpack it, and give the table inside.") from error
    files = visible_files(folder)
    tables = [file for file in files if file.suffix.lower() in TABLE_SUFFIXES]
    if len(tables) > 1:
        names = [table.as_posix() for table in tables[:5]]
        raise UserError(f"It holds several tables, {names}. Unpack it, and give one of them.")
    return folder / os.path.commonpath(tables or files or [Path()])


def visible_files(folder: Path) -> list[Path]:
    found = (path.relative_to(folder) for path in chain(folder.glob("*"), folder.glob("*/**/*")))
    return sorted(p for p in found if "/." not in f"/{p.as_posix()}" and (folder / p).is_file())
