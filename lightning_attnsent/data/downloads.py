"""Verified downloads, and reading from archives without unpacking them."""

import gzip
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from lightning_attnsent.errors import UserError
from lightning_attnsent.storage import cache_dir


def download(
    url: str, sha256: str | None, setting: str, check: Callable[[Path], None] | None = None
) -> Path:
    """The cached copy of `url`. Only a file that matches `sha256` and passes `check` is cached.

    `setting` is what the user can set to a local copy instead.
    """
    import pooch

    def fetch(address: str, partial: str, _: Any) -> None:
        pooch.HTTPDownloader(progressbar=True, timeout=30)(address, partial, None)
        if check:
            check(Path(partial))

    target = cache_dir() / "downloads" / url.rsplit("/", 1)[1]
    target.parent.mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel("WARNING")
    try:
        with FileLock(f"{target}.lock"):
            pooch.retrieve(url, sha256, target.name, target.parent, downloader=fetch)
    except (OSError, ValueError, UserError) as error:
        cause = type(error).__name__ if isinstance(error, OSError) else "the checksum is wrong"
        raise UserError(
            f"Could not download {url} ({cause}).\n"
            f"Save that file as {target}, or name your copy with {setting}=..."
        ) from error
    return target


def members(path: Path, wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
    """Name and content of the wanted files in a folder, a zip or a tar archive."""
    try:
        if path.is_dir():
            for folder, folders, files in os.walk(path):
                folders.sort()
                files.sort()  # so that the order is the same on every machine
                for name in filter(wanted, (f"{folder.replace(os.sep, '/')}/{f}" for f in files)):
                    with open(name, "rb", buffering=0) as file:  # noqa: PTH123 (twice as fast)
                        yield name, file.read()
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from ((n, archive.read(n)) for n in filter(wanted, archive.namelist()))
        else:
            with tarfile.open(path) as tar:
                for member in tar:
                    if (
                        member.isfile()
                        and wanted(member.name)
                        and (data := tar.extractfile(member))
                    ):
                        yield member.name, data.read()
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UserError(
            f"{path} is not a whole zip or tar archive. Download it again, or, if it is a table "
            "of your own, use data=file."
        ) from error


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".zip", ".tar", ".tgz", ".tar.gz"))
