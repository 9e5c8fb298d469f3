import os

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from lightning_attnsent import nn
from lightning_attnsent.nn.kernels import set_fast

ENCODERS = [nn.RNNEncoder, nn.GRUEncoder, nn.LSTMEncoder]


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
    hidden=st.integers(1, 70),
    layers=st.integers(1, 2),
    both_ways=st.booleans(),
    form=st.sampled_from(["dense", "indexed", "stock"]),
    threads=st.integers(1, 2),
)
def test_states_and_every_gradient_equal_packed_torch(
    kind, lengths, inputs, hidden, layers, both_ways, form, threads
):
    torch.manual_seed(len(lengths))
    encoder = kind(inputs, hidden, layers, both_ways)
    for parameter in encoder.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    set_fast(encoder, form != "stock")
    twin, lengths = packed_twin(encoder, inputs), torch.tensor(lengths)
    table = torch.randn(9, inputs, requires_grad=True)
    index = torch.randint(9, (len(lengths), int(lengths.max())))
    mask = nn.real_tokens(lengths, index.shape[1])[..., None]

    packed, last = twin(pack_padded_sequence(table[index], lengths, True, enforce_sorted=False))
    last = (last[0] if kind is nn.LSTMEncoder else last)[-1 - both_ways :]
    expected = pad_packed_sequence(packed, True)[0], torch.cat(list(last), dim=1)
    slopes = [torch.randn_like(output) for output in expected]
    wanted = torch.autograd.grad(expected, [table, *twin.parameters()], slopes)
    torch.set_num_threads(threads)
    try:
        states, final = encoder(
            nn.Embedded(table, index) if form == "indexed" else nn.Embedded(table[index]), lengths
        )
        found = torch.autograd.grad([states * mask, final], [table, *encoder.parameters()], slopes)
    finally:
        torch.set_num_threads(1)

    torch.testing.assert_close((states * mask, final), expected, atol=2e-5, rtol=1e-4)
    for ours, theirs in zip(found, wanted, strict=True):
        torch.testing.assert_close(ours, theirs, atol=2e-5 * (1 + theirs.abs().max()), rtol=1e-4)


@pytest.mark.parametrize("kind", [nn.Bahdanau, nn.LuongConcat])
@given(batch=st.integers(1, 9), time=st.integers(1, 20), size=st.integers(1, 40))
def test_additive_scores_and_gradients_equal_stock(kind, batch, time, size):
    torch.manual_seed(size)
    attention = kind(size)
    query, keys = (3 * torch.randn(shape) for shape in [(batch, size), (batch, time, size)])
    leaves = [query.requires_grad_(), keys.requires_grad_(), *attention.parameters()]
    slope, results = torch.randn(batch, time), []
    for fast in (True, False):
        set_fast(attention, fast)
        scores = attention.score(query, keys)
        results.append([scores, *torch.autograd.grad(scores, leaves, slope)])
    torch.testing.assert_close(*results, atol=5e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ENCODERS)
def test_nan_in_gives_nan_out_for_that_text_alone(kind):
    vectors = torch.randn(2, 5, 3)
    vectors[0, 1, 2] = np.nan
    states, final = kind(3, 17)(nn.Embedded(vectors.requires_grad_()), torch.tensor([5, 5]))
    scores = nn.Bahdanau(17).score(final, states)
    (gradient,) = torch.autograd.grad(scores.sum(), vectors)
    assert final[0].isnan().all() and scores[0].isnan().all() and gradient[0].isnan().all()
    assert scores[1].isfinite().all() and gradient[1].isfinite().all()


@pytest.mark.parametrize("lengths", [[0, 2], [2, 4], [2]])
def test_lengths_that_would_read_outside_the_batch_are_refused(lengths):
    with pytest.raises(ValueError, match="length"):
        nn.GRUEncoder(3, 4)(nn.Embedded(torch.randn(2, 3, 3)), torch.tensor(lengths))


def test_the_wide_tile_is_right_without_any_vector_extension(python):
    """LLVM lowers the tile to whatever the processor has, as it does for Arm."""
    program = """
import numba, torch
from lightning_attnsent.nn.kernels import matmul
matmul.COLUMNS = 64
left, right, out = torch.randn(11, 7), torch.randn(7, 70), torch.zeros(11, 128)
numba.njit(lambda *a: matmul.add_product(a[0], a[1], a[2], 11))(
    out.numpy(), left.numpy(), matmul.panels(right).numpy()
)
print((out[:, :70] - left @ right).abs().max().item())
"""
    assert (
        float(python("-c", program, env=os.environ | {"NUMBA_CPU_NAME": "generic"}).stdout) < 1e-5
    )
