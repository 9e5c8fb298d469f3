"""From Hydra's config to checked, typed objects."""

import inspect
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

import pydantic
from annotated_types import Ge, Gt, Le, Lt

from lightning_attnsent.errors import UserError
from lightning_attnsent.training.checkpointing import Stopping
from lightning_attnsent.training.module import Regularization, Schedule

Node = dict[str, Any]
Positive = Annotated[int, Gt(0)]


class _Section(pydantic.BaseModel, extra="forbid"):
    pass


class Data(pydantic.BaseModel, extra="allow"):
    """Other keys, such as `path`, reach the source by interpolation."""

    source: Node
    split: Node
    batch_size: Positive
    max_tokens: Positive


class TrainerOptions(pydantic.BaseModel, extra="allow"):
    """Other keys go to Lightning's Trainer as they are."""

    max_epochs: Positive
    gradient_clip_val: Annotated[float, Ge(0)] | None
    log_every_n_steps: Positive
    enable_progress_bar: bool


class Logger(_Section):
    backend: Literal["wandb", "csv"] | None
    project: str | None = None
    entity: str | None = None


class Report(_Section):
    examples: Annotated[int, Ge(0)]
    faithfulness_rows: Annotated[int, Ge(0)]


class Settings(pydantic.BaseModel, extra="allow"):
    """`conf/config.yaml` explains each setting, and holds its default."""

    seed: Annotated[int, Ge(0), Lt(2**32)]
    data: Data
    tokenizer: Node
    embedding: Node
    encoder: Node
    attention: Node
    ngram_evidence: Annotated[int, Ge(0), Le(8)]
    optimizer: Node
    loss: Node
    schedule: Schedule
    regularization: Regularization
    averaging: Annotated[float, Ge(0), Le(1)]
    stopping: Stopping
    calibrate: bool
    fast_kernels: bool
    trainer: TrainerOptions
    logger: Logger
    report: Report
    callbacks: dict[str, Node]


def parse(config: Node) -> Settings:
    try:
        return Settings(**config)
    except pydantic.ValidationError as error:
        raise _mistake(error) from error


def _mistake(error: pydantic.ValidationError, *prefix: str) -> UserError:
    first = error.errors()[0]
    key = ".".join([*prefix] or map(str, first["loc"]))
    return UserError(f"{key}={first['input']!r} is not valid. {first['msg']}.")


def checked(key: str, node: Node) -> Node:
    """`node`, with each argument checked against, and converted to, its target's annotation."""
    arguments = dict(node)
    target = arguments.pop("_target_")
    parameters = inspect.signature(_resolve(key, target)).parameters
    open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    for name, value in arguments.items():
        if name not in parameters and not open_ended:
            raise UserError(
                f"{key}.{name} is not a setting of {target}. It has: {', '.join(parameters)}."
            )
        annotation = parameters[name].annotation if name in parameters else None
        if annotation not in (None, inspect.Parameter.empty) and not isinstance(annotation, str):
            rules = pydantic.ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
            try:
                arguments[name] = pydantic.TypeAdapter(annotation, config=rules).validate_python(
                    value
                )
            except pydantic.ValidationError as error:
                raise _mistake(error, key, name) from error
    return {"_target_": target, **arguments}


def prepared(key: str, node: Node) -> partial[Any]:
    """The node's target with its checked arguments, ready to be called."""
    arguments = checked(key, node)
    return partial(_resolve(key, arguments.pop("_target_")), **arguments)


def _resolve(key: str, target: str) -> Callable[..., Any]:
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{key}._target_={target} cannot be imported ({error}). Check its name and PYTHONPATH."
        ) from error
