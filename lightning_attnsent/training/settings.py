"""From Hydra's config to checked, typed objects."""

import inspect
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

import pydantic
from annotated_types import Ge, Le, Lt
from pytorch_lightning import Trainer

from lightning_attnsent.errors import UserError
from lightning_attnsent.nn.types import Size
from lightning_attnsent.training.checkpointing import Stopping
from lightning_attnsent.training.module import Regularization, Schedule

Node = dict[str, Any]
_FIXED_BY_THE_RUN = {
    *("callbacks", "default_root_dir", "enable_checkpointing", "enable_model_summary", "logger"),
    *("gradient_clip_algorithm", "num_sanity_val_steps", "plugins", "use_distributed_sampler"),
}


class _Section(pydantic.BaseModel, extra="forbid"):
    pass


class Data(pydantic.BaseModel, extra="allow"):
    """Other keys, such as `path`, must be the source's. They reach it by interpolation."""

    source: Node
    split: Node
    batch_size: Size
    max_tokens: Size


class TrainerOptions(pydantic.BaseModel, extra="allow"):
    """Other keys go to Lightning's Trainer as they are."""

    accelerator: Literal["auto", "cpu", "cuda", "gpu", "mps"]
    precision: Literal["16-mixed", "bf16-mixed", "32", "32-true", 32] | None
    max_epochs: Size
    gradient_clip_val: Annotated[float, Ge(0)] | None
    log_every_n_steps: Size
    enable_progress_bar: bool


class Logger(_Section):
    backend: Literal["wandb", "csv"] | None
    project: str | None = None
    entity: str | None = None


class Report(_Section):
    examples: Annotated[int, Ge(0)]
    faithfulness_rows: Annotated[int, Ge(0)]


class Settings(_Section):
    """`conf/config.yaml` explains each setting, and holds its default."""

    seed: Annotated[int, Ge(0), Lt(2**32)]
    resume: Any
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
        settings = Settings(**config)
    except pydantic.ValidationError as error:
        raise _mistake(error) from error
    for key in (settings.data.model_extra or {}).keys() - settings.data.source.keys():
        raise UserError(f"data.{key} does nothing for this data set. Drop it, or use data=file.")
    accepted = inspect.signature(Trainer).parameters.keys() - _FIXED_BY_THE_RUN
    for key in (settings.trainer.model_extra or {}).keys() - accepted:
        raise UserError(f"trainer.{key} cannot be set. Check its name, or drop it.")
    return settings


def _mistake(error: pydantic.ValidationError, *prefix: str) -> UserError:
    first = error.errors()[0]
    key = ".".join([*prefix] or map(str, first["loc"]))
    return UserError(f"{key}={first['input']!r} is not valid. {first['msg']}.")


def checked(key: str, node: Node) -> Node:
    """`node`, with each argument checked against, and converted to, its target's annotation."""
    arguments = dict(node)
    if not (target := arguments.pop("_target_", None)):
        raise UserError(f"{key} has no _target_. Name its class in the YAML file.")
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
