from math import exp, sqrt, tanh

import pytest
import torch

from lightning_attnsent import nn

Q = [0.5, -1.0]
KEYS = [[1.0, 2.0], [-0.5, 0.25], [3.0, -3.0]]
A, B, V = [[0.1, 0.2], [0.3, -0.4]], [[-0.5, 0.6], [0.7, 0.8]], [0.9, -1.1]


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def times(matrix, vector):
    return [dot(row, vector) for row in matrix]


def bahdanau(h):
    inner = zip(times(A, Q), [0.1, 0.2], times(B, h), [-0.3, 0.4], strict=True)
    return dot(V, [tanh(sum(terms)) for terms in inner]) + 0.5


def concat(h):
    joined = [a + b for a, b in zip(A, B, strict=True)]
    return dot(V, [tanh(x) for x in times(joined, Q + h)])


ADDITIVE = {"query.weight": A, "key.weight": B, "v.weight": [V]}
BIASES = {"query.bias": [0.1, 0.2], "key.bias": [-0.3, 0.4], "v.bias": [0.5]}


@pytest.mark.parametrize(
    ("kind", "weights", "score"),
    [
        (nn.Bahdanau, ADDITIVE | BIASES, bahdanau),
        (nn.LuongConcat, ADDITIVE, concat),
        (nn.LuongDot, {}, lambda h: dot(Q, h)),
        (nn.ScaledDot, {}, lambda h: dot(Q, h) / sqrt(2)),
        (nn.LuongGeneral, {"w.weight": A}, lambda h: dot(Q, times(A, h))),
        (nn.Mean, {}, lambda h: 0.0),
    ],
)
def test_formula_matches_plain_arithmetic_and_padding_gets_zero(kind, weights, score):
    attention = kind(2)
    attention.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    query, keys = torch.tensor([Q]), torch.tensor([KEYS])
    context, found = attention(query, keys, torch.tensor([[True, True, False]]))

    raw = [exp(score(h)) for h in KEYS[:2]]
    expected = [x / sum(raw) for x in raw]
    assert attention.score(query, keys)[0].tolist() == pytest.approx([*map(score, KEYS)], abs=1e-6)
    assert found[0, :2].tolist() == pytest.approx(expected, abs=1e-6)
    assert found[0, 2] == 0
    assert context[0].tolist() == pytest.approx(
        times(zip(*KEYS[:2], strict=True), expected), abs=1e-6
    )


def test_without_attention_the_context_is_the_final_state():
    context, _ = nn.NoAttention(2)(torch.tensor([Q]), torch.tensor([KEYS]), torch.ones(1, 3).bool())
    assert context.tolist() == [Q]
