"""From a command line as people type it to one in Hydra's grammar."""

import os

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from lightning_attnsent.errors import UserError

_NAMES = ("path", "resume", ".dir", "_column")  # endings of the keys whose value is a plain name


def for_hydra(arguments: list[str]) -> list[str]:
    """`-m` goes first, as Hydra refuses it between overrides."""
    return [_quoted(argument) for argument in sorted(arguments, key="-m".__ne__)]


def _quoted(argument: str) -> str:
    """Unquoted, Hydra takes neither `März.csv` nor `a (1).csv`, and reads `a,b.csv` as a sweep."""
    key, equals, value = argument.partition("=")
    if key.startswith("-") or not equals:
        return argument
    is_name = key.endswith(_NAMES)
    if not (is_name and "," in value and os.path.exists(value)):  # noqa: PTH110, never raises
        try:
            OverridesParser.create().parse_overrides([argument])
            return argument
        except HydraException as error:
            if not is_name:
                raise UserError(
                    f"Hydra cannot read {argument}. Check its brackets. Put quotes around text "
                    "with signs or accents, and more for the shell, as in "
                    "\"data.label_map={1:'négatif'}\""
                ) from error
    return f"{key}={QuotedString(value, Quote.single).with_quotes()}"
