from contextlib import contextmanager

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from lightning_attnsent import nn
from lightning_attnsent.nn.kernels import set_fast

ENCODERS = [nn.RNNEncoder, nn.GRUEncoder, nn.LSTMEncoder]


@contextmanager
def on_threads(count):
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(1)


def packed_twin(encoder, input_size):
    """One stacked torch.nn module with the same weights, and the names of those."""
    layers = encoder.layers
    twin = encoder.cell(
        input_size,
        encoder.hidden_size,
        len(layers),
        batch_first=True,
        bidirectional=len(layers[0]) == 2,
    )
    for theirs, ours in zip(twin.parameters(), encoder.parameters(), strict=True):
        theirs.data = ours.data.clone()
    return twin


@pytest.mark.parametrize("kind", ENCODERS)
@given(
    lengths=st.lists(st.integers(1, 40), min_size=1, max_size=27),
    inputs=st.integers(1, 20),
    more=st.sampled_from([0, 0, 1, 4, 19]),
    hidden=st.integers(1, 70),
    layers=st.integers(1, 2),
    both_ways=st.booleans(),
    form=st.sampled_from(["dense", "indexed", "stock"]),
    threads=st.integers(1, 2),
)
def test_states_and_every_gradient_equal_packed_torch(
    kind, lengths, inputs, more, hidden, layers, both_ways, form, threads
):
    torch.manual_seed(len(lengths))
    encoder = kind(inputs + more, hidden, layers, both_ways)
    for parameter in encoder.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    set_fast(encoder, form != "stock")
    twin, lengths = packed_twin(encoder, inputs + more), torch.tensor(lengths)
    table = torch.randn(9, inputs, requires_grad=True)
    index = torch.randint(9, (len(lengths), int(lengths.max())))
    mask = nn.real_tokens(lengths, index.shape[1])[..., None]
    extra = torch.randn(*index.shape, more)
    vectors = torch.cat([table[index], extra], dim=2)

    packed, last = twin(pack_padded_sequence(vectors, lengths, True, enforce_sorted=False))
    last = (last[0] if kind is nn.LSTMEncoder else last)[-1 - both_ways :]
    expected = pad_packed_sequence(packed, True)[0], torch.cat(list(last), dim=1)
    slopes = [torch.randn_like(output) for output in expected]
    wanted = torch.autograd.grad(expected, [table, *twin.parameters()], slopes)
    with on_threads(threads):
        embedded = nn.Embedded(table, index) if form == "indexed" else nn.Embedded(table[index])
        states, final = encoder(embedded._replace(extra=extra if more else None), lengths)
        found = torch.autograd.grad([states * mask, final], [table, *encoder.parameters()], slopes)

    torch.testing.assert_close((states * mask, final), expected, atol=2e-5, rtol=1e-4)
    for ours, theirs in zip(found, wanted, strict=True):
        torch.testing.assert_close(ours, theirs, atol=2e-5 * (1 + theirs.abs().max()), rtol=1e-4)


@pytest.mark.parametrize("kind", [nn.Bahdanau, nn.LuongConcat])
@given(
    batch=st.integers(1, 9),
    time=st.integers(1, 160),
    size=st.integers(1, 70),
    width=st.integers(1, 70),
    count=st.integers(1, 2),
)
def test_additive_attention_and_every_gradient_equal_stock(kind, batch, time, size, width, count):
    torch.manual_seed(size)
    attention = kind(size, width)
    query, keys = (3 * torch.randn(shape) for shape in [(batch, size), (batch, time, size)])
    mask = torch.rand(batch, time) < 0.7
    mask[:, 0] = True
    leaves = [query.requires_grad_(), keys.requires_grad_(), *attention.parameters()]
    slopes, results = [torch.randn(batch, size), torch.randn(batch, time)], []
    for fast in (True, False):
        set_fast(attention, fast)
        with on_threads(count):
            outputs = attention(query, keys, mask)
            results.append([*outputs, *torch.autograd.grad(outputs, leaves, slopes)])
    torch.testing.assert_close(*results, atol=5e-5, rtol=1e-4)


def test_a_subclass_with_its_own_score_does_not_get_the_kernel():
    class Uniform(nn.Bahdanau):
        def score(self, query, keys):
            return torch.zeros(keys.shape[:2])

    _, weights = Uniform(3)(torch.randn(1, 3), torch.randn(1, 4, 3), torch.ones(1, 4).bool())
    assert weights.tolist() == [[0.25] * 4]


def test_gradients_of_the_inputs_alone_and_of_the_weights_alone_equal_stock():
    torch.manual_seed(0)
    encoder = nn.GRUEncoder(150, 80, bidirectional=True)  # wider than a block of the products
    network = nn.Classifier(nn.TableEmbedding(9, 150), encoder, nn.Bahdanau(160), 3)
    vectors, lengths = torch.randn(150, 3, 150), torch.randint(1, 4, (150,))
    for frozen in (True, False):
        network.requires_grad_(not frozen)
        vectors.requires_grad_(frozen)
        leaves = [vectors] if frozen else [*encoder.parameters(), *network.attention.parameters()]
        results = []
        for fast in (True, False):
            set_fast(network, fast)
            logits = network.classify(nn.Embedded(vectors), lengths).logits
            results.append(torch.autograd.grad(logits.square().sum(), leaves))
        torch.testing.assert_close(*results, atol=5e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ENCODERS)
def test_nan_in_gives_nan_out_for_that_text_alone(kind):
    vectors = torch.randn(2, 5, 3)
    vectors[0, 1, 2] = np.nan
    states, final = kind(3, 17)(nn.Embedded(vectors.requires_grad_()), torch.tensor([5, 5]))
    context, weights = nn.Bahdanau(17)(final, states, torch.ones(2, 5).bool())
    (gradient,) = torch.autograd.grad(context.sum(), vectors)
    assert final[0].isnan().all() and weights[0].isnan().all() and gradient[0].isnan().all()
    assert weights[1].isfinite().all() and gradient[1].isfinite().all()


@pytest.mark.parametrize("lengths", [[0, 2], [2, 4], [2]])
def test_lengths_that_would_read_outside_the_batch_are_refused(lengths):
    with pytest.raises(ValueError, match="length"):
        nn.GRUEncoder(3, 4)(nn.Embedded(torch.randn(2, 3, 3)), torch.tensor(lengths))


def test_tokens_and_sizes_that_would_read_outside_an_array_are_refused():
    encoder, lengths = nn.GRUEncoder(3, 4), torch.tensor([2])
    with pytest.raises(IndexError):
        encoder(nn.Embedded(torch.randn(5, 3), torch.tensor([[0, 5]])), lengths)
    with pytest.raises(ValueError, match="size 3"):
        encoder(nn.Embedded(torch.randn(1, 2, 7)), lengths)
    with pytest.raises(ValueError, match="size 4"):
        nn.Bahdanau(4)(torch.randn(1, 5), torch.randn(1, 2, 5), torch.ones(1, 2).bool())


def test_mixed_precision_keeps_the_kernels():
    encoder, inputs = nn.LSTMEncoder(3, 4), (nn.Embedded(torch.randn(1, 5, 3)), torch.tensor([5]))
    with torch.autocast("cpu", torch.bfloat16):
        mixed = encoder(*inputs)
    assert torch.equal(mixed.states, encoder(*inputs).states)
