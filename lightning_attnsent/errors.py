"""The one error type for a user's mistake."""

from importlib import import_module
from types import ModuleType


class UserError(Exception):
    """Names a cause and its remedy. Entry points print it without a traceback."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module of an optional extra, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs the optional extra '{extra}' ({error.name} is missing). "
            f'Run: pip install "lightning-attnsent[{extra}]"'
        ) from error
