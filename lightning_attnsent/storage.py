"""Files that are either whole or absent, keys that identify results, and the cache."""

import dataclasses
import inspect
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any

import platformdirs
import xxhash
from filelock import FileLock

from lightning_attnsent.errors import UserError

BEST_CHECKPOINT = "checkpoints/best.ckpt"  # in a run's folder


def checkpoint_of(run: Path) -> Path:
    """A run's folder stands for its best checkpoint, and a file for itself."""
    return run / BEST_CHECKPOINT if run.is_dir() else run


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


def digest(parts: Iterable[str | bytes]) -> str:
    """A checksum of a sequence. Runs store such checksums, so the method must not change."""
    state = xxhash.xxh3_128()
    for part in parts:
        state.update(xxhash.xxh3_128_digest(part.encode() if isinstance(part, str) else part))
    return state.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return digest(iter(lambda: file.read(1 << 20), b""))


def key_of(value: Any) -> str:
    """The key of a result, from everything that it depends on.

    A path counts by its content, a module by its code, a package by that of its modules, a
    dataclass by its code and fields, a container by its items, and anything else by its `repr`.
    """
    if isinstance(value, Path) and value.is_dir():
        files = (path for path in sorted(value.rglob("*")) if path.is_file())
        return key_of({path.relative_to(value).as_posix(): path for path in files})
    if isinstance(value, Path) and value.is_file():
        return file_digest(value)
    if isinstance(value, ModuleType):
        file = Path(getattr(value, "__file__", None) or value.__name__)  # a notebook has no file
        return key_of(sorted(file.parent.glob("*.py")) if file.stem == "__init__" else file)
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        code = [inspect.getmodule(kind) for kind in type(value).__mro__]
        return key_of([type(value).__name__, code, fields])
    if isinstance(value, Mapping):
        return key_of(sorted(value.items(), key=lambda item: str(item[0])))
    if isinstance(value, list | tuple):
        return digest(chain("[", map(key_of, value)))
    return digest([value.tobytes() if hasattr(value, "tobytes") else repr(value)])


def cache_dir() -> Path:
    return Path(os.environ.get("ATTNSENT_CACHE") or platformdirs.user_cache_dir("attnsent"))


def cached[T](
    kind: str, depends_on: Any, write: Callable[[Path], object], read: Callable[[Path], T]
) -> T:
    """Read the cache's file for `depends_on`. If it is missing or cut short, one process writes
    it while the others wait."""
    path = cache_dir() / kind / key_of(depends_on)
    with writing_to_cache():
        with suppress(Exception):  # broken bytes can raise nearly anything in a reader
            return read(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            with suppress(Exception):
                return read(path)
            with atomic(path) as partial:
                write(partial)
    return read(path)


@contextmanager
def writing_to_cache() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot fill the cache {cache_dir()} ({error}). Free some space, or set "
            "ATTNSENT_CACHE to a folder that you can write to."
        ) from error


@dataclasses.dataclass
class BytesByKey:
    """A mapping with a file for each entry, which any number of processes may share."""

    folder: Path

    def __contains__(self, key: bytes) -> bool:
        return (self.folder / digest([key])).exists()

    def __getitem__(self, key: bytes) -> bytes:
        return (self.folder / digest([key])).read_bytes()

    def __setitem__(self, key: bytes, value: bytes) -> None:
        with writing_to_cache(), atomic(self.folder / digest([key])) as partial:
            partial.write_bytes(value)
