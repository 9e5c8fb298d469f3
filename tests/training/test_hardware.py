"""Choosing a GPU, with PyTorch's answers about the machine replaced."""

import os

import pytest
import torch

from lightning_attnsent import UserError
from lightning_attnsent.integrations.composing import compose_config
from lightning_attnsent.integrations.launching import limit_workers_to_gpus
from lightning_attnsent.integrations.process import take_one_gpu
from lightning_attnsent.training.hardware import choose_accelerator

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def gpus(monkeypatch):
    def install(capability, count=1):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)

    return install


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (10, 3), (13, 0)])
def test_a_gpu_with_code_is_used(gpus, capability):
    gpus(capability)
    assert choose_accelerator("auto") == choose_accelerator("gpu") == "cuda"


@pytest.mark.parametrize("capability", [(6, 1), (7, 0)])
def test_a_gpu_without_code_is_passed_over_or_explained(gpus, capability):
    gpus(capability)
    assert choose_accelerator("auto") == "cpu"
    with pytest.raises(UserError, match=r"no code for the Tesla V100.*CUDA 12\.6"):
        choose_accelerator("cuda")


@pytest.mark.parametrize(
    ("override", "workers"), [("seed=0", 4), ("trainer=cpu", -1), ("hydra.launcher.n_jobs=8", 8)]
)
def test_joblib_starts_a_worker_for_each_gpu_unless_told_otherwise(gpus, override, workers):
    config = compose_config(["hydra/launcher=joblib", override], with_hydra=True)
    gpus((8, 0), count=4)
    limit_workers_to_gpus(config)
    assert config.hydra.launcher.n_jobs == workers


def test_workers_take_different_gpus_of_those_allowed(gpus, monkeypatch):
    gpus((8, 0), count=3)
    taken = set()
    for worker in (1, 2, 3):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5,7")
        take_one_gpu(worker)
        taken.add(os.environ["CUDA_VISIBLE_DEVICES"])
    assert taken == {"2", "5", "7"}
