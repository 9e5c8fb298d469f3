import pytest
import torch

from lightning_attnsent import nn
from lightning_attnsent.nn.kernels import set_fast

ATTENTIONS = [
    nn.Bahdanau,
    nn.LuongDot,
    nn.LuongGeneral,
    nn.LuongConcat,
    nn.ScaledDot,
    nn.Mean,
    nn.NoAttention,
]
LENGTHS = torch.tensor([9, 1, 4])


@pytest.fixture(
    params=[
        (kind, both)
        for kind in (nn.RNNEncoder, nn.GRUEncoder, nn.LSTMEncoder)
        for both in (False, True)
    ]
)
def encoder(request):
    torch.manual_seed(0)
    return request.param[0](5, 7, num_layers=2, bidirectional=request.param[1])


@pytest.fixture(params=ATTENTIONS)
def network(request, encoder):
    return nn.Classifier(nn.TableEmbedding(20, 5), encoder, request.param(encoder.output_size), 3)


def test_the_reference_model_has_the_published_parameters():
    network = nn.Classifier(
        nn.TableEmbedding(2249, 64), nn.GRUEncoder(64, 128), nn.Bahdanau(128), 2
    )
    sizes = {
        name: sum(p.numel() for p in layer.parameters()) for name, layer in network.named_children()
    }
    assert sizes == {"embedding": 143_936, "encoder": 74_496, "attention": 33_153, "head": 129}
    assert sum(p.numel() for p in network.parameters()) == 251_714


@pytest.mark.parametrize("fast", [True, False])
def test_padding_changes_nothing(network, fast):
    set_fast(network, fast)
    tokens = torch.randint(20, (3, 11))
    together = network(tokens, LENGTHS)
    for row, length in enumerate(LENGTHS):
        alone = network(tokens[None, row, :length], length[None])
        torch.testing.assert_close(together.logits[row], alone.logits[0], atol=1e-5, rtol=0)
        assert not together.weights[row, length:].any()


def test_contributions_add_up_to_the_logits(network):
    output = network(torch.randint(20, (3, 11)), LENGTHS)
    total = network.contributions(output, LENGTHS).sum(dim=1) + network.head.bias
    torch.testing.assert_close(total, output.logits)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_loss_and_gradients_are_finite_in_half_precision(network, dtype):
    logits = network.to(dtype)(torch.randint(20, (3, 11)), LENGTHS).logits
    loss = torch.nn.functional.cross_entropy(logits, torch.arange(3))
    loss.backward()
    assert loss.isfinite() and all(p.grad.isfinite().all() for p in network.parameters())
