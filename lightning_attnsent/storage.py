"""Files that are either whole or absent, and the cache built on them."""

import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import platformdirs
import xxhash
from filelock import FileLock

BEST_CHECKPOINT = "checkpoints/best.ckpt"  # in a run's folder


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to write to, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def cache_dir() -> Path:
    return Path(os.environ.get("ATTNSENT_CACHE") or platformdirs.user_cache_dir("attnsent"))


def digest(parts: Iterable[str | bytes]) -> str:
    """A cache key for a sequence of values."""
    state = xxhash.xxh3_128()
    for part in parts:
        state.update(xxhash.xxh3_128_digest(part.encode() if isinstance(part, str) else part))
    return state.hexdigest()


def file_digest(path: Path, *context: str) -> str:
    """A cache key for a file's content and the way in which it is read."""
    with path.open("rb") as file:
        return digest(chain(context, iter(lambda: file.read(1 << 20), b"")))


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """The cache's file `name`. If it is missing, one process writes it while the others wait."""
    path = cache_dir() / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not path.exists():
                with atomic(path) as partial:
                    write(partial)
    return path


@dataclass
class Shelf:
    """Bytes by key, a file for each, which any number of processes may share."""

    folder: Path

    def __contains__(self, key: bytes) -> bool:
        return (self.folder / digest([key])).exists()

    def __getitem__(self, key: bytes) -> bytes:
        return (self.folder / digest([key])).read_bytes()

    def __setitem__(self, key: bytes, value: bytes) -> None:
        with atomic(self.folder / digest([key])) as partial:
            partial.write_bytes(value)
