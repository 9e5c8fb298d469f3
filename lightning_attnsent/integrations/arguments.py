"""From a command line as people type it to one in Hydra's grammar."""

import os
import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from lightning_attnsent.errors import UserError

# Endings of the keys whose value is the name of a file, a folder or a column.
_NAME_KEYS = ("path", "resume", "init", "teacher", ".dir", "_column")


def for_hydra(arguments: list[str]) -> list[str]:
    """Quote the names, and put `-m` first, as Hydra refuses it between overrides."""
    multirun = [argument for argument in arguments if argument in ("-m", "--multirun")]
    others = [_override(argument) for argument in arguments if argument not in multirun]
    return multirun + with_defaults(others)


def with_defaults(arguments: Sequence[str]) -> list[str]:
    """`teacher=` and `init=` are plain values, yet each brings its file of conf/defaults_for.

    A sweep in which only some jobs have the value adds the file job by job.
    """
    keys = [argument.partition("=")[0] for argument in arguments]
    for key in ("teacher", "init"):
        if key in keys and "defaults_for" not in keys:
            at = keys.index(key)
            if "null" not in re.split("[=,() ]", arguments[at]):
                return [*arguments[:at], f"defaults_for={key}", *arguments[at:]]
    return [*arguments]


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _override(argument: str) -> str:
    """Unquoted, Hydra takes neither `März.csv` nor `a (1).csv`. It reads `a,b.csv` as a sweep, and
    the backslashes of a Windows path as escapes."""
    key, equals, value = argument.partition("=")
    if key.startswith("-") or not equals:
        return argument
    if not key.endswith(_NAME_KEYS):
        if _hydra_reads(argument):
            return argument
        raise UserError(
            f"Hydra cannot read {argument}. Check its brackets. Put quotes around text with signs "
            "or accents, and more for the shell, as in \"data.label_map={1:'négatif'}\""
        )
    if ("," in value or "\\" in value) and os.path.exists(value):  # noqa: PTH110, never raises
        return f"{key}={quoted(value)}"
    is_list = value.startswith("[") and value.endswith("]")
    several = key.endswith(("path", "teacher", "init"))
    names = (value[1:-1] if is_list else value).split(",") if several else [value]
    if _hydra_reads(argument) and not any(PureWindowsPath(name).drive for name in names):
        return argument
    joined = ",".join(quoted(name.strip()) for name in names)
    return f"{key}=[{joined}]" if is_list and key.endswith("path") else f"{key}={joined}"


def _hydra_reads(argument: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([argument])
    except HydraException:
        return False
    return True
