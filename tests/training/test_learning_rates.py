import pytest
import torch

from lightning_attnsent import nn
from lightning_attnsent.integrations.composing import compose_settings
from lightning_attnsent.training.building import build_module
from lightning_attnsent.training.fit import load_data


@pytest.fixture
def module(tiny):
    settings = compose_settings([*tiny, "encoder=rnn", "attention=luong_general"])
    return build_module(settings, load_data(settings))


def rates(module):
    groups = module.configure_optimizers().param_groups
    by_parameter = {p: group["lr"] for group in groups for p in group["params"]}
    return {name.split(".")[0]: by_parameter[p] for name, p in module.network.named_parameters()}


def test_the_plain_rnn_and_luongs_matrix_learn_at_a_tenth_of_the_rate(module):
    expected = {"embedding": 0.02, "encoder": 0.002, "attention": 0.002, "head": 0.02}
    assert rates(module) == pytest.approx(expected)


def test_a_run_that_began_with_one_rate_resumes_with_one(module):
    state = torch.optim.AdamW(module.parameters(), 0.02).state_dict()
    module.on_load_checkpoint({"optimizer_states": [state]})
    module.configure_optimizers().load_state_dict(state)
    assert set(rates(module).values()) == {0.02}


def test_an_untrained_lstm_remembers_the_start_of_a_sentence():
    torch.manual_seed(0)
    vectors = (0.1 * torch.randn(1, 30, 16)).requires_grad_()
    _, final = nn.LSTMEncoder(16, 64)(nn.Embedded(vectors), torch.tensor([30]))
    influence = torch.autograd.grad(final.square().sum(), vectors)[0][0].norm(dim=1)
    assert influence[0] > 0.01 * influence[-1]
