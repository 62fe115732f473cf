"""Attention. test_attention.py has the sizes that cross the kernel's tiles, and dropout."""

import numpy as np

from op_db.entry import Call, Op, Raises, floats, longs
from tensor_checks import FLOATS


def attention(q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
    if enable_gqa:
        k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q @ k.swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if attn_mask is not None:
        scores = scores + (np.log(attn_mask * 1.0) if attn_mask.dtype == bool else attn_mask)
    weights = np.exp(scores)
    if is_causal:
        weights = np.tril(weights)
    totals = weights.sum(-1, keepdims=True)
    return weights / np.where(totals == 0, 1, totals) @ v


def samples(make):
    def operands(queries, keys, values=None):
        return make(*queries, 2), make(*keys, 2), make(*(values or keys), 3)

    yield Call(*operands((3,), (4,)))
    yield Call(*operands((2, 3), (2, 3)), is_causal=True)
    yield Call(*operands((2, 2, 4), (2, 2, 3)), is_causal=True, scale=0.25)
    yield Call(*operands((2, 1, 2), (3, 3), (1, 1, 3)))
    yield Call(*operands((1, 4, 2), (1, 2, 3)), enable_gqa=True)
    yield Call(*operands((4, 2), (2, 3), (1, 3)), enable_gqa=True)
    yield Call(*operands((2, 2, 3), (2, 2, 2)), make.mask(2, 1, 3, 2))
    yield Call(*operands((2, 2, 3), (2, 2, 4)), make(3, 4))
    yield Call(*operands((4, 3), (2, 2)), make(4, 1, 2), enable_gqa=True)
    yield Call(*operands((2, 0), (2, 3)))
    yield Call(*operands((2, 3), (2, 0)))
    yield Call(*operands((0, 2, 3), (0, 2, 3)))


X = floats(2, 3, 4)

OPS = [
    Op(
        "nn.functional.scaled_dot_product_attention",
        attention,
        samples,
        FLOATS,
        errors=[
            Raises(RuntimeError, "same last size", Call(X, floats(2, 3, 5), X)),
            Raises(RuntimeError, "a value for each key", Call(X, X, floats(2, 5, 4))),
            Raises(RuntimeError, "enable_gqa", Call(floats(4, 3, 4), X, X)),
            Raises(RuntimeError, "enable_gqa", Call(floats(3, 3, 4), X, X, enable_gqa=True)),
            Raises(RuntimeError, "at least 2 dims", Call(floats(4), X, X)),
            Raises(RuntimeError, "the key is float64", Call(X, X.double(), X)),
            Raises(RuntimeError, "does not broadcast", Call(X, X, X, floats(3, 4))),
            Raises(RuntimeError, "attn_mask", Call(X, X, X, longs(3, 3))),
            Raises(RuntimeError, "dropout_p", Call(X, X, X, dropout_p=1.5)),
        ],
    )
]
