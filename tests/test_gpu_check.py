"""What can be known about a GPU without one: the check's own code, half precision, and that no
tensor is left on the CPU."""

import importlib
import itertools
from pathlib import Path

import pytest
import torch
from hydra.utils import instantiate

from lightning_attnsent import conf, nn
from lightning_attnsent.nn.kernels import set_fast

ROOT = Path(__file__).parents[1]
ENCODERS = sorted(path.stem for path in ROOT.glob("conf/encoder/*.yaml"))
ATTENTIONS = sorted(path.stem for path in ROOT.glob("conf/attention/*.yaml"))


@pytest.fixture
def gpu_check(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("gpu_check")


@pytest.mark.parametrize(
    ("device", "dtype"), [("meta", torch.float32), ("cpu", torch.float16), ("cpu", torch.bfloat16)]
)
def test_every_network_trains_in_half_precision_and_off_the_cpu(device, dtype, monkeypatch):
    """Like CUDA, the meta device refuses most arithmetic with a tensor of the CPU."""
    tokens, lengths = torch.arange(12, device=device).view(3, 4), torch.tensor([4, 2, 1]).to(device)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # its half LSTM needs a rare CPU
    torch.manual_seed(0)
    for encoder, attention in itertools.product(ENCODERS, ATTENTIONS):
        evidence = nn.NgramEvidence(classes=3, order=2, buckets=16)
        sizes = {"input_size": 4 + evidence.output_size, "hidden_size": 4, "num_layers": 2}
        encoder = instantiate(conf.read(f"encoder/{encoder}"), **sizes)
        attention = instantiate(conf.read(f"attention/{attention}"), size=encoder.output_size)
        network = nn.Classifier(nn.TableEmbedding(12, 4), encoder, attention, 3, evidence).to(
            device
        )
        set_fast(network, device == "meta")  # which must not reach for the CPU's kernels
        with torch.autocast("cpu", dtype, enabled=device == "cpu"):
            logits = network(tokens, lengths).logits
        loss = -network.probabilities(logits)[:, 0].log().mean()
        loss.backward()
        gradient = network.embedding.table.weight.grad
        assert (logits.dtype, gradient.device.type) == (dtype, device)
        assert device == "meta" or (loss.isfinite() and gradient.isfinite().all())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_gpu_the_check_says_so(gpu_check, monkeypatch):
    monkeypatch.setattr("sys.argv", ["gpu_check.py"])
    with pytest.raises(SystemExit, match=r"Nothing was checked\. No CUDA GPU"):
        gpu_check.main()


def test_each_kind_of_check_passes_on_the_cpu(gpu_check, tmp_path, monkeypatch):
    small = ["embedding.size=8", "encoder.hidden_size=8", "optimizer.lr=0.05", "averaging=0"]
    small += ["data.split.train_rows=300", "data.batch_size=90", "regularization.adversarial=0"]
    monkeypatch.setattr(gpu_check, "QUIET", gpu_check.QUIET + small)
    checks = dict(gpu_check.Checks("cpu", tmp_path).all())
    assert (
        sum(name.startswith("encoder=") for name in checks) == len(ENCODERS) * len(ATTENTIONS) * 3
    )
    names = ["resuming", "explanations", "speed on sentences"]
    names += ["encoder=bigru attention=bahdanau trainer.precision=bf16-mixed"]
    assert gpu_check.report((name, checks[name]) for name in names) == 0


def test_a_failed_check_is_counted_and_the_others_go_on(gpu_check, capsys):
    checks = {"nan": lambda: gpu_check.require_close("devices", [float("nan")], [0.5]), "next": str}
    assert gpu_check.report(checks.items()) == 1
    assert "ok      next" in capsys.readouterr().out
