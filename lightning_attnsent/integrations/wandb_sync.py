"""Upload the W&B runs below a folder, even one that was copied or moved.

W&B's log names the files of tables and artifacts by absolute path, and W&B has no public way to
change them. So this module reads and writes the log itself, with W&B's private `Record`.
"""

import struct
import subprocess
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record  # type: ignore[attr-defined]

from lightning_attnsent.errors import UserError
from lightning_attnsent.storage import atomic

STAGING = "/wandb/artifacts/staging/"  # in a run's folder
# After its signature, a .wandb file is a LevelDB log: records in chunks that never cross a block.
_SIGNATURE = b":W&B\xe1\xbe\x00"
_BLOCK = 32768
_CHUNK = struct.Struct("<IHB")  # checksum, length, kind
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4


def relink(log: Path) -> None:
    """Point the log's artifacts at the files beside it, unless that would lose any of the log."""
    content = log.read_bytes()
    if _framed(_unframed(content)) != content:
        print(f"{log} is damaged or still open, so it is sent as it is.", file=sys.stderr)
        return
    folder, records, moved = log.resolve().parents[2], list(read_log(log)), False
    for record in records:
        for entry in record.artifact.manifest.contents:
            _, staged, name = entry.local_path.replace("\\", "/").rpartition(STAGING)
            here = str(Path(f"{folder}{STAGING}{name}"))
            if staged and entry.local_path != here:
                entry.local_path, moved = here, True
    if moved:
        with atomic(log) as partial:
            partial.write_bytes(_framed(record.SerializeToString() for record in records))


def read_log(log: Path) -> Iterator[Record]:
    return map(Record.FromString, _unframed(log.read_bytes()))


def _unframed(content: bytes) -> Iterator[bytes]:
    """The records up to the end, or up to the first damage."""
    at, record = len(_SIGNATURE), b""
    while (at := at + _padding(at)) + _CHUNK.size < len(content):
        checksum, length, kind = _CHUNK.unpack_from(content, at)
        at += _CHUNK.size + length
        chunk = content[at - length : at]
        if checksum != zlib.crc32(bytes([kind]) + chunk):
            return
        record += chunk
        if kind in (_WHOLE, _LAST):
            yield record
            record = b""


def _framed(records: Iterable[bytes]) -> bytes:
    content = bytearray(_SIGNATURE)
    for rest in records:
        ending, continuing = _WHOLE, _FIRST
        while rest:
            content += bytes(_padding(len(content)))
            room = _BLOCK - len(content) % _BLOCK - _CHUNK.size
            chunk, rest = rest[:room], rest[room:]
            kind = continuing if rest else ending
            content += _CHUNK.pack(zlib.crc32(bytes([kind]) + chunk), len(chunk), kind) + chunk
            ending, continuing = _LAST, _MIDDLE
    return bytes(content)


def _padding(position: int) -> int:
    left = -position % _BLOCK
    return left if left < _CHUNK.size else 0


def upload(directory: Path, *options: str) -> int:
    kind = "*run" if "--include-online" in options else "offline-run"
    logs = sorted(directory.glob(f"**/wandb/{kind}-*/*.wandb"))
    if not logs:
        raise UserError(f"No offline W&B run below {directory}. Name a run's or a sweep's folder.")
    for log in logs:
        relink(log)
    return subprocess.call([sys.executable, "-m", "wandb", "sync", *options, *map(str, logs)])
