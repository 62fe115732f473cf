"""Layer norm, dropout and embedding."""

import numpy as np

import crenel
from crenel.nn import functional
from op_db.entry import Call, Op, Raises, floats, longs
from tensor_checks import ALL, FLOATS, as_array


def layer_norm(x, normalized_shape, weight=1, bias=0, eps=1e-5):
    dims = tuple(range(-len(normalized_shape), 0))
    centred = x - x.mean(dims, keepdims=True)
    return centred / np.sqrt((centred**2).mean(dims, keepdims=True) + eps) * weight + bias


def layer_norms(make):
    yield Call(make(5), (5,))
    yield Call(make(2, 4), (4,), make(4), make(4))
    yield Call(make(2, 4), (4,), make(4), eps=0.5)
    yield Call(make(2, 4), (4,), bias=make(4))
    yield Call(make(2, 2, 3), (2, 3), make(2, 3), make(2, 3))
    yield Call(make(0, 4), (4,), make(4), make(4))


LAYER_NORM_ERRORS = [
    Raises(RuntimeError, "end of the input's shape", Call(floats(2, 3), (2,))),
    Raises(RuntimeError, "the weight has shape", Call(floats(2, 3), (3,), floats(2))),
]


def dropout(x, p, training):
    """The mask depends only on the seed and the position, so ones reveal it."""
    if not training:
        return x
    crenel.manual_seed(0)
    kept = as_array(functional.dropout(crenel.ones(x.shape), p)) != 0
    return np.where(kept, x / (1 - p), 0)


def dropouts(make):
    yield from (Call(make(*shape), 0.25, True) for shape in [(), (3, 8), (0, 2)])
    yield from (Call(make(4), *options) for options in [(0.0, True), (1.0, True), (0.5, False)])


def dropout_op(name):
    return Op(
        name,
        dropout,
        dropouts,
        FLOATS,
        view=lambda x, p, training: p == 0 or not training,
        errors=[Raises(ValueError, "from 0 to 1", Call(floats(2), 1.5, True))],
    )


def lookups(make):
    for shape in [(), (6,), (2, 3), (0,)]:
        yield Call(make.ids(*shape, below=4), make(4, 3))
    yield Call(make.ids(5, below=4).int(), make(4, 1))
    yield Call(make.ids(2, below=4), make(4, 0))


def lookups_with_changed_gradients(make):
    yield Call(make.ids(9, below=3), make(3, 2), padding_idx=1)
    yield Call(make.ids(9, below=3), make(3, 2), padding_idx=-1)
    yield Call(make.ids(2, 4, below=3), make(3, 2), scale_grad_by_freq=True)
    yield Call(make.ids(9, below=3), make(3, 2), padding_idx=0, scale_grad_by_freq=True)


def scaled_lookup(ids, weight, padding_idx=None, scale_grad_by_freq=False, **_):
    counts = np.bincount(as_array(ids).ravel(), minlength=len(weight))
    shares = 1 / np.maximum(counts, 1) if scale_grad_by_freq else np.ones(len(weight))
    if padding_idx is not None:
        shares[padding_idx] = 0
    return functional.embedding(ids, weight * crenel.from_numpy(shares)[:, None])


def limited_lookup(ids, weight, max_norm, norm_type=2.0):
    norms = np.linalg.norm(weight, norm_type, axis=1, keepdims=True)
    return np.where(norms > max_norm, weight * max_norm / (norms + 1e-7), weight)[ids]


OPS = [
    Op("layer_norm", layer_norm, layer_norms, FLOATS, errors=LAYER_NORM_ERRORS),
    Op("nn.functional.layer_norm", layer_norm, layer_norms, FLOATS, errors=LAYER_NORM_ERRORS),
    dropout_op("dropout"),
    dropout_op("nn.functional.dropout"),
    Op(
        "nn.functional.embedding",
        lambda ids, weight: weight[ids],
        lookups,
        errors=[
            Raises(IndexError, "out of bounds", Call(longs(2), floats(1, 3))),
            Raises(IndexError, "out of bounds", Call(-longs(2), floats(4, 3))),
            Raises(IndexError, "padding_idx 4", Call(longs(2), floats(4, 3), padding_idx=4)),
            Raises(RuntimeError, "integers", Call(floats(2), floats(4, 3))),
            Raises(RuntimeError, "2 dims", Call(longs(2), floats(4))),
        ],
    ),
    Op(
        "nn.functional.embedding",
        lambda ids, weight, **_: weight[ids],
        lookups_with_changed_gradients,
        ALL,
        reverse_like=scaled_lookup,
        variant="changed_gradient",
    ),
    Op(
        "nn.functional.embedding",
        limited_lookup,
        lambda make: [
            Call(make.ids(6, below=4), make(4, 3), max_norm=2.5, norm_type=order)
            for order in (2.0, 1.0, np.inf)
        ],
        FLOATS,
        through=lambda embed, ids, weight, **options: embed(ids, weight.clone(), **options),
        reverse_like=scaled_lookup,
        forward_like=scaled_lookup,
        vmap_error=lambda batched: None if any(batched[1:]) else "vmap",
        variant="max_norm",
    ),
]
