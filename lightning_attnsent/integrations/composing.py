"""Composing this package's config outside its own Hydra application, even inside another one."""

import threading
from collections.abc import Sequence

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from omegaconf import DictConfig

from lightning_attnsent.errors import UserError
from lightning_attnsent.integrations.arguments import for_hydra
from lightning_attnsent.integrations.init_config import adopt_layers
from lightning_attnsent.runs.identity import make_paths_absolute, plain
from lightning_attnsent.training.settings import Settings, parse

_one_at_a_time = threading.Lock()  # Hydra's state belongs to the whole process


def compose_settings(overrides: Sequence[str] = ()) -> Settings:
    """The settings that `attnsent train OVERRIDES` would use."""
    config = compose_config(overrides)
    make_paths_absolute(config)
    if config.init is not None:
        adopt_layers(config, overrides)
    return parse(plain(config))


def compose_config(overrides: Sequence[str], with_hydra: bool = False) -> DictConfig:
    with _one_at_a_time:
        host, version = GlobalHydra.instance().hydra, hydra.version.getbase()
        job_name = JobRuntime().conf.get("name")
        GlobalHydra.instance().clear()
        try:
            with hydra.initialize_config_module("lightning_attnsent.conf", version_base="1.3"):
                return hydra.compose("config", for_hydra([*overrides]), with_hydra)
        except HydraException as error:
            raise UserError(str(error).partition("\n\nConfig search path")[0]) from error
        finally:
            if host:
                GlobalHydra.instance().initialize(host)
                hydra.version.setbase(str(version))
                JobRuntime().set("name", job_name)
