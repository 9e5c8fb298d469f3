import os

# Before torch and W&B are imported. One thread each lets test processes share the cores.
os.environ |= {"OMP_NUM_THREADS": "1", "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.devnull}  # no model, on any machine
os.environ.pop("WANDB_API_KEY", None)

import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest
from fixtures import command, probes_on_the_path, released  # noqa: F401

ROOT = Path(__file__).parents[1]
TINY = ["embedding.size=8", "encoder.hidden_size=8", "trainer.max_epochs=2", "trainer=cpu"]
TINY += ["optimizer.lr=0.02", "logger=none", "trainer.enable_progress_bar=false"]

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["ATTNSENT_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["WANDB_DATA_DIR"] = os.environ["WANDB_CACHE_DIR"] = str(
        tmp_path_factory.mktemp("wandb")
    )


@pytest.fixture(scope="session")
def tiny():
    return list(TINY)


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    """Run Hydra's application in this process, on a tiny model. Returns the run's folder."""

    def run(*overrides, tiny=TINY):
        from omegaconf import open_dict

        from lightning_attnsent.integrations import app
        from lightning_attnsent.integrations.composing import compose_config

        given = {override.partition("=")[0] for override in overrides}
        defaults = (
            [] if "resume" in given else [o for o in tiny if o.partition("=")[0] not in given]
        )
        config = compose_config([*defaults, *overrides], with_hydra=True)
        folder = tmp_path_factory.mktemp("run")
        config.hydra.runtime.output_dir = str(folder)
        with open_dict(config):
            hydra_config = config.pop("hydra")
        app.train(config, hydra_config)
        return Path(config.resume or folder)

    return run


@pytest.fixture(scope="session")
def trained(train):
    return train("trainer.max_epochs=6", "embedding.size=16", "encoder.hidden_size=16")


@pytest.fixture
def python(tmp_path):
    """Run Python in a process of its own, in an empty folder."""

    def run(*arguments, check=True, **options):
        line = [sys.executable, *(str(ROOT / a if a == "train.py" else a) for a in arguments)]
        options = {"cwd": tmp_path, "timeout": 240} | options
        done = subprocess.run(line, capture_output=True, text=True, check=False, **options)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def real_data():
    if "ATTNSENT_TEST_DATA" not in os.environ:
        pytest.skip("ATTNSENT_TEST_DATA does not name a folder with uci/ and aclImdb.tar.gz")
    return Path(os.environ["ATTNSENT_TEST_DATA"])


@pytest.fixture(scope="session")
def hub_model(tmp_path_factory):
    """A tiny BERT with random weights, saved as a Hugging Face model's folder."""
    import string

    import torch
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "good", "bad", "food", "##ness"]
    words += [*string.ascii_lowercase, *(f"##{c}" for c in string.ascii_lowercase), *".,!'"]
    folder = tmp_path_factory.mktemp("bert")
    transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)}).save_pretrained(
        folder
    )
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "max_position_embeddings": 64}
    config = transformers.BertConfig(
        vocab_size=len(words), num_hidden_layers=1, num_attention_heads=2, **sizes
    )
    transformers.BertModel(config).save_pretrained(folder)
    return folder
