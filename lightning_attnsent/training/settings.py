"""The settings of a run as checked, typed objects. `conf/` explains each and holds its default."""

import inspect
from functools import partial
from typing import Annotated, Any, Literal

import pydantic
from annotated_types import Ge, Gt, Le, Lt
from hydra.utils import get_object
from pytorch_lightning import Trainer

from lightning_attnsent.errors import UserError
from lightning_attnsent.nn.types import Share, Size

Node = dict[str, Any]  # a `_target_` and its arguments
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


class Schedule(_Section):
    """The learning rate falls to zero over the last `decay` share of all steps. Without decay it
    does not depend on the number of epochs, so a run can be extended."""

    decay: Annotated[float, Ge(0)]

    def factor(self, step: int, total: int) -> float:
        return min(1.0, max(0, total - step) / (self.decay * total))


class Regularization(_Section):
    """`adversarial` is the norm of worst-case noise on a text (Miyato, Dai and Goodfellow, 2017),
    as a multiple of a typical token vector's. It doubles the work of a step, so it can be limited
    to training sets of up to `adversarial_max_tokens`, which gain the most and cost the least."""

    dropout: Share  # on the context
    word_dropout: Share  # words replaced by the unknown token
    adversarial: Annotated[float, Ge(0)]
    adversarial_max_tokens: int | None

    def adversarial_for(self, tokens: int) -> float:
        limit = self.adversarial_max_tokens
        return self.adversarial if limit is None or tokens <= limit else 0.0


class Stopping(_Section):
    """Stop after `patience` epochs and `min_steps` steps without a lower validation loss.

    The steps matter on small data, where an epoch is short and its validation loss is noisy.
    """

    patience: Annotated[int, Gt(0)] | None
    min_steps: Annotated[int, Ge(0)]

    def reached(self, epochs: int, steps_per_epoch: float) -> bool:
        return bool(
            self.patience and epochs >= self.patience and epochs * steps_per_epoch >= self.min_steps
        )


class Distillation(_Section):
    sentences: bool
    max_characters: Size | None
    max_texts: Size | None
    temperature: Annotated[float, Gt(0)]
    labelled_share: Annotated[float, Ge(0)]
    use_labels: bool
    trained_first: dict[str, dict[str, Any]]


class TrainerOptions(pydantic.BaseModel, extra="allow"):
    """Other keys go to Lightning's Trainer as they are."""

    accelerator: Literal["auto", "cpu", "cuda", "gpu", "mps"]
    devices: Any
    num_nodes: Size
    strategy: Literal["auto", "ddp", "ddp_spawn"]
    precision: Literal["16-mixed", "bf16-mixed", "32", "32-true", 32] | None
    max_epochs: Size
    gradient_clip_val: Annotated[float, Ge(0)] | None
    log_every_n_steps: Size
    enable_progress_bar: bool


class Logger(_Section):
    backend: Literal["wandb", "csv"] | None
    project: str | None = None
    entity: str | None = None
    share_texts: bool = False


class Report(_Section):
    test: bool
    examples: Annotated[int, Ge(0)]
    faithfulness_rows: Annotated[int, Ge(0)]


class Learning(pydantic.BaseModel):
    """The part of the settings that the LightningModule needs."""

    optimizer: Node
    loss: Node
    schedule: Schedule
    regularization: Regularization
    calibrate: bool
    favour_rare_classes: Annotated[float, Ge(0), Le(2)]


class Settings(Learning, extra="forbid", coerce_numbers_to_str=True):
    """All that `conf/config.yaml` and its groups hold."""

    seed: Annotated[int, Ge(0), Lt(2**32)]
    resume: Any
    teacher: str | None
    init: str | None
    general_path: str | None
    allow: list[str]
    distillation: Distillation
    data: Data
    tokenizer: Node
    embedding: Node
    encoder: Node
    attention: Node
    ngram_evidence: Annotated[int, Ge(0), Le(8)]
    averaging: Annotated[float, Ge(0), Le(1)]
    stopping: Stopping
    fast_kernels: bool
    trainer: TrainerOptions
    logger: Logger
    report: Report
    callbacks: dict[str, Node]

    def of_teacher(self, changes: Node) -> "Settings":
        """The settings of a teacher that is trained first, in this process."""
        config: Node = self.model_dump() | {"teacher": None, "callbacks": {}}
        config["trainer"] |= {"devices": 1, "num_nodes": 1, "strategy": "auto"}
        for key, value in changes.items():
            is_part = isinstance(value, dict) and "_target_" not in value
            config[key] = config[key] | value if is_part else value
        return parse(config)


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


def factory(key: str, node: Node) -> partial[Any]:
    """The node's target with its arguments, each checked against its annotation and converted.

    Hydra's `instantiate` checks nothing, and would read a `${` in a label or file name once more.
    """
    arguments = dict(node)
    if not (name := arguments.pop("_target_", None)):
        raise UserError(f"{key} has no _target_. Name its class in the YAML file.")
    try:
        target = get_object(name)
    except (ImportError, ValueError) as error:
        raise UserError(
            f"{key}._target_={name} cannot be imported ({error.__cause__ or error}). "
            "Check its name and PYTHONPATH."
        ) from error
    parameters = inspect.signature(target).parameters
    open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    rules = pydantic.ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
    for argument, value in arguments.items():
        if argument not in parameters and not open_ended:
            raise UserError(
                f"{key}.{argument} is not a setting of {name}. It has: {', '.join(parameters)}."
            )
        kind = parameters[argument].annotation if argument in parameters else None
        if kind not in (None, inspect.Parameter.empty) and not isinstance(kind, str):
            adapter = pydantic.TypeAdapter(kind, config=rules)
            try:
                arguments[argument] = adapter.validate_python(value)
            except pydantic.ValidationError as error:
                raise _mistake(error, key, argument) from error
    return partial(target, **arguments)


def _mistake(error: pydantic.ValidationError, *prefix: str) -> UserError:
    first = error.errors()[0]
    key = ".".join([*prefix] or map(str, first["loc"]))
    return UserError(f"{key}={first['input']!r} is not valid. {first['msg']}.")
