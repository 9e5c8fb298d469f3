"""The gate arithmetic of one step of one text, in the gate order of `torch.nn`.

Forward, `x` is W_ih·input + b_ih and `u` is W_hh·h + b_hh; `h` and `c` are updated in place, and
`kept` receives what the backward step needs. Backward, `dh` and `dc` arrive as the gradients of
the new state and leave as those of the old one, apart from the part that flows through `u`.
"""

import numpy as np

from lightning_attnsent.nn.kernels.runtime import Floats, borrowed, inlined, inner

RNN, GRU, LSTM = range(3)
KEPT = {RNN: 1, GRU: 4, LSTM: 6}  # the width of `kept`, in hidden sizes

ONE, HALF, ZERO = np.float32(1), np.float32(0.5), np.float32(0)
_LIMIT, _TINY = np.float32(7.9053111), np.float32(1e-20)
# The 13/6 rational approximation of tanh known from Eigen. Its error is below 4e-7.
_P = tuple(
    np.float32(p)
    for p in (
        4.89352456e-3, 6.37261929e-4, 1.48572236e-5, 5.12229709e-8,
        -8.60467152e-11, 2.00018790e-13, -2.76076848e-16,
    )
)  # fmt: skip
_Q = tuple(np.float32(q) for q in (4.89352519e-3, 2.26843463e-3, 1.18534706e-4, 1.19825839e-6))


@inlined
def tanh(x: np.float32) -> np.float32:
    """Unlike the C library's, this one vectorises. The comparisons let NaN through."""
    x = _LIMIT if x > _LIMIT else x
    x = -_LIMIT if x < -_LIMIT else x
    s = x * x
    p = _P[0] + s * (_P[1] + s * (_P[2] + s * (_P[3] + s * (_P[4] + s * (_P[5] + s * _P[6])))))
    return x * p / (_Q[0] + s * (_Q[1] + s * (_Q[2] + s * _Q[3])))


@inlined
def _tanhs(out: Floats, x: Floats, u: Floats, n: int) -> None:
    for j in range(n):
        out[j] = tanh(x[j] + u[j])


@inlined
def _sigmoids(out: Floats, x: Floats, u: Floats, n: int) -> None:
    for j in range(n):
        out[j] = HALF + HALF * tanh(HALF * (x[j] + u[j]))


@inlined
def copy(target: Floats, source: Floats) -> None:
    for j in range(len(source)):
        target[j] = source[j]


@inlined
def add(target: Floats, source: Floats) -> None:
    for j in range(len(source)):
        target[j] += source[j]


@inlined
def clear(target: Floats) -> None:
    for j in range(len(target)):
        target[j] = ZERO


@inlined
def flush(x: np.float32) -> np.float32:
    """Zero a vanishing gradient before it turns denormal, which many processors compute slowly."""
    return ZERO if abs(x) < _TINY else x


@inner
def step(cell: int, x: Floats, u: Floats, h: Floats, c: Floats, kept: Floats) -> None:
    x, u, h, c, kept = borrowed((x, u, h, c, kept))
    n = len(h)
    if cell == RNN:
        _tanhs(h, x, u, n)
        copy(kept, h)
    elif cell == GRU:
        _sigmoids(kept, x, u, 2 * n)
        reset, update, new, recurrent = kept, kept[n:], kept[2 * n :], kept[3 * n :]
        x, u = x[2 * n :], u[2 * n :]
        for j in range(n):
            recurrent[j] = u[j]
            new[j] = tanh(x[j] + reset[j] * u[j])
        for j in range(n):
            h[j] = new[j] + update[j] * (h[j] - new[j])
    else:
        write, forget, new, read = kept, kept[n:], kept[2 * n :], kept[3 * n :]
        old, squashed = kept[4 * n :], kept[5 * n :]
        _sigmoids(kept, x, u, 2 * n)
        _tanhs(new, x[2 * n :], u[2 * n :], n)
        _sigmoids(read, x[3 * n :], u[3 * n :], n)
        for j in range(n):
            old[j] = c[j]
            c[j] = forget[j] * c[j] + write[j] * new[j]
        for j in range(n):
            squashed[j] = tanh(c[j])
            h[j] = read[j] * squashed[j]


@inner
def step_back(
    cell: int, kept: Floats, old_h: Floats, dh: Floats, dc: Floats, dx: Floats, du: Floats
) -> None:
    """Set `du` and add to `dx`, which all occurrences of a word share."""
    kept, old_h, dh, dc, dx, du = borrowed((kept, old_h, dh, dc, dx, du))
    n = len(old_h)
    shared = len(dx)  # the gates in which x and u are simply added, and so get the same gradient
    if cell == RNN:
        for j in range(n):
            du[j] = dh[j] * (ONE - kept[j] * kept[j])
            dh[j] = ZERO
    elif cell == GRU:
        shared = 2 * n
        reset, update, new, recurrent = kept, kept[n:], kept[2 * n :], kept[3 * n :]
        d_update, d_recurrent, d_new = du[n:], du[2 * n :], dx[2 * n :]
        for j in range(n):
            d_update[j] = dh[j] * (old_h[j] - new[j]) * update[j] * (ONE - update[j])
        for j in range(n):
            r, z = reset[j], update[j]
            d = dh[j] * (ONE - z) * (ONE - new[j] * new[j])
            du[j] = d * recurrent[j] * r * (ONE - r)
            d_recurrent[j] = d * r
            d_new[j] += d
            dh[j] *= z
    else:
        write, forget, new, read = kept, kept[n:], kept[2 * n :], kept[3 * n :]
        old, squashed = kept[4 * n :], kept[5 * n :]
        d_forget, d_new, d_read = du[n:], du[2 * n :], du[3 * n :]
        for j in range(n):
            d_read[j] = dh[j] * squashed[j] * read[j] * (ONE - read[j])
            dc[j] += dh[j] * read[j] * (ONE - squashed[j] * squashed[j])
            dh[j] = ZERO
        for j in range(n):
            du[j] = dc[j] * new[j] * write[j] * (ONE - write[j])
            d_new[j] = dc[j] * write[j] * (ONE - new[j] * new[j])
        for j in range(n):
            d_forget[j] = dc[j] * old[j] * forget[j] * (ONE - forget[j])
            dc[j] = flush(dc[j] * forget[j])
    for j in range(shared):
        dx[j] += du[j]
