import torch
from hypothesis import given
from hypothesis import strategies as st

from lightning_attnsent.nn import TableEmbedding


@given(seed=st.integers(0, 1000), scale=st.sampled_from([1e-3, 0.1, 30]))
def test_a_table_is_within_half_a_step_in_8_bits_and_loses_nothing_more_when_reloaded(seed, scale):
    torch.manual_seed(seed)
    trained, frozen = (TableEmbedding(500, 8, scale, f, int8=True).eval() for f in (False, True))
    tokens, lengths = torch.arange(500)[None], torch.tensor([500])
    exact, rounded = trained.table.weight.detach().clone(), trained(tokens, lengths).dense()[0]
    assert ((rounded - exact).abs().amax(1) <= exact.abs().amax(1) / 250).all()

    frozen.load_state_dict(trained.state_dict())
    trained.load_state_dict(frozen.state_dict())
    for layer in (frozen, trained):
        assert torch.equal(layer(tokens, lengths).dense()[0], rounded)
