"""Each op on jagged tensors, in each mode, against a loop over dense components."""

import pytest

import crenel
from crenel import func
from crenel.autograd import forward_ad
from crenel.nn import functional as F
from derivative_checks import check_all_derivatives, random_like
from jagged_checks import (
    BATCHES,
    Batch,
    assert_same_in_every_mode,
    check_against_components,
    pieces,
)
from tensor_checks import ALL, FLOATS, INEXACT, Maker, assert_close, dtype_name

X = "B j 4"
HEADS = "B j 2 3"
IDS = crenel.tensor([3, 0, 3])

each_batch = pytest.mark.parametrize("batch", BATCHES.values(), ids=BATCHES)


def attend(q, k, v, **options):
    heads = (x.transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(*heads, **options).transpose(1, 2)


def written(write):
    def function(x, *others):
        copy = x.clone()
        write(copy, *others)
        return copy

    return function


def ids_from(x):
    return (x.sum(-1) > 0).long() + (x[..., 0] > 0)


# Each is a function of a batch, and its operands' shapes.
CASES = {
    "unary": (lambda x: (x.sin(), F.gelu(x), x.relu(), -x.abs()), X),
    "number": (lambda x: 2 - x * 3, X),
    "binary": (lambda x, y: x * y + crenel.maximum(x, y), X, X),
    "broadcast_jagged": (lambda x, y: y * x, X, "B j 1"),
    "shared": (lambda x, w: w * x, X, "4"),
    "scalar": (lambda x, w: x * w, X, ""),
    "shared_full_rank": (lambda x, w: x * w, "B j 1", "1 1 4"),
    "per_component": (lambda x, w: w * x, X, "B 1 4"),
    "per_component_scalar": (lambda x, w: x * w, "B j", "B 1"),
    "per_component_transposed": (lambda x, w: x.transpose(1, 2) * w, HEADS, "B 2 1 3"),
    "where": (lambda x, w: crenel.where(x > w, x, w * 2), X, "B 1 4"),
    "ternary": (lambda x, y, w: (x.lerp(y, w), w.addcmul(x, y), x.clamp(w, y)), X, X, "4"),
    "activations": (lambda x, w: (F.silu(x), F.selu(x), F.glu(x), F.prelu(x, w)), X, "1"),
    "special": (lambda x: (x.logit(0.2), x.nan_to_num(), x.round(decimals=1)), X),
    "isclose": (lambda x, w: x.isclose(w, atol=1.0) * x, X, "B 1 4"),
    "complex": (lambda x, w: (crenel.polar(x, w).imag, crenel.complex(w, x).mT), X, "B 1 4"),
    "complex_views": (
        lambda x: crenel.view_as_real(crenel.view_as_complex(x.contiguous()) ** 2),
        "B j 2",
    ),
    "copies": (lambda x: (x.clone(), x.contiguous(), x.mT.contiguous(), x.cdouble()), X),
    "factories": (lambda x: x * crenel.full_like(x, 2) + crenel.zeros_like(x), X),
    "linear": (F.linear, X, "3 4", "3"),
    "linear_bias_per_component": (F.linear, X, "3 4", "B 1 3"),
    "linear_transposed": (lambda x, w: F.linear(x.transpose(1, 2), w), HEADS, "5 3"),
    "matmul": (crenel.matmul, HEADS, "3 5"),
    "matmul_vector": (crenel.matmul, X, "4"),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (4,), w, b), X, "4", "4"),
    "layer_norm_2d": (lambda x: F.layer_norm(x, (2, 3)), HEADS),
    "embedding": (lambda x, w: F.embedding(ids_from(x), w), X, "3 2"),
    "embedding_padded": (lambda x, w: F.embedding(ids_from(x), w, padding_idx=1), X, "3 2"),
    "softmax": (lambda x: (x.softmax(-1), x.log_softmax(2)), HEADS),
    "softmax_ragged": (lambda x: (x.softmax(1), x.mT.log_softmax(2)), X),
    "mse_loss": (lambda x, y: F.mse_loss(x, y, reduction="none"), X, X),
    "view": (lambda x: (x.view(*x.shape[:2], 2, 2), x.reshape(*x.shape[:2], 1, 4)), X),
    "reshape": (lambda x: (x.flatten(2), x.mT.reshape(*x.shape[:2], 6)), HEADS),
    "unflatten": (lambda x: x.mT.unflatten(1, (2, -1)), X),
    "squeeze": (lambda x: (x.squeeze(2), x.unsqueeze(1), x.unsqueeze(-1)), "B j 1 3"),
    "expand": (lambda x: (x.expand(-1, -1, 3), x[:, None].expand(-1, 2, -1, -1)), "B j 1"),
    "permute": (lambda x: (x.transpose(1, 2), x.permute(0, 3, 2, 1), x.movedim(1, -1)), HEADS),
    "split": (lambda x: (*x.split([1, 3], -1), *x.mT.chunk(2, 1), x.narrow(2, 1, 2)), X),
    "unbind": (lambda x: (*x.unbind(2), *x.transpose(1, 2).unbind(1)), HEADS),
    "indexing": (lambda x: (x[:, :, 1], x[..., ::2], x[:, :, None, -1, 1:]), HEADS),
    "index_select": (lambda x: (x.index_select(2, IDS), x.mT.index_select(1, IDS)), X),
    "cat": (lambda x, y: (crenel.cat([x, y], -1), crenel.cat([x.mT, y.mT], 1)), X, "B j 1"),
    "stack": (lambda x, y: (crenel.stack([x, y], 1), crenel.stack([x, y], -1)), X, X),
    "sum_ragged": (lambda x: (x.sum(1), x.sum(1, True), x.transpose(1, 3).sum(-1)), HEADS),
    "sum_with_others": (lambda x: (x.sum((1, 3)), x.transpose(1, 2).sum((2, 1), True)), HEADS),
    "sum_regular": (lambda x: (x.sum(2), x.transpose(1, 3).sum((1, 2)), x.sum(3, True)), HEADS),
    "moments_regular": (lambda x: (x.mean(2), x.mT.mean(1), x.var(2), x.mT.var(1)), X),
    "extremes_regular": (lambda x: (x.amax(2), x.mT.amin(1), x.argmax(2), x.mT.argmin(1)), X),
    "attention": (attend, HEADS, HEADS, "B j 2 4"),
    "attention_causal": (lambda *qkv: attend(*qkv, is_causal=True, scale=0.3), *[HEADS] * 3),
    "attention_grouped": (lambda *qkv: attend(*qkv, enable_gqa=True), "B j 4 3", HEADS, HEADS),
    "attention_headless": (F.scaled_dot_product_attention, X, X, X),
    "write": (written(lambda x, y: x.mul_(y).sin_()), X, X),
    "write_dense": (written(lambda x, w: x.add_(w)), X, "B 1 4"),
    "write_to_view": (written(lambda x, y: x.mT[:, 1:3].copy_(y.mT)), X, "B j 1"),
    "write_a_fill": (written(lambda x, w: x[..., 0].fill_(w)), X, ""),
    "write_by_out": (written(lambda x, y: crenel.mul(y, y, out=x)), X, X),
}

# These have no value for an empty component.
NON_EMPTY_CASES = {
    "mean": (lambda x: (x.mean(1), x.mean((1, 2), True), x.transpose(1, 2).mean(2)), HEADS),
    "centred": (lambda x: x - x.mean(1, True), X),
    "var": (lambda x: (x.var(1, correction=0), x.mT.var((1, 2), keepdim=True)), X),
    "amax": (lambda x: (x.amax(1), x.transpose(1, 2).amin((2, 3), True)), HEADS),
    "argmax": (lambda x: (x.argmax(1), x.mT.argmin(2, True)), X),
}


@each_batch
@pytest.mark.parametrize("name", CASES)
def test_an_op_matches_a_loop_over_components(name, batch):
    function, *shapes = CASES[name]
    check_against_components(batch, function, shapes, writes=name.startswith("write"))


@pytest.mark.parametrize("kind", [kind for kind, b in BATCHES.items() if 0 not in b.lengths])
@pytest.mark.parametrize("name", NON_EMPTY_CASES)
def test_a_reduction_over_the_ragged_dim_matches_a_loop(name, kind):
    function, *shapes = NON_EMPTY_CASES[name]
    check_against_components(BATCHES[kind], function, shapes)


@pytest.mark.parametrize("name", ["per_component", "linear", "sum_with_others", "write"])
def test_complex_ops_match_a_loop_over_components(name):
    function, *shapes = CASES[name]
    check_against_components(BATCHES["holey"], function, shapes, crenel.complex128, name == "write")


def test_an_empty_component_has_a_mean_of_nan_and_no_maximum():
    batch = BATCHES["empty_components"]
    x = batch.jagged(batch.values(Maker(), 2))
    assert x.mean(1).isnan().tolist() == [[n == 0] * 2 for n in batch.lengths]
    for reduce in (x.amax, x.argmin):
        with pytest.raises(IndexError, match="empty"):
            reduce(1)


@pytest.mark.parametrize("name", [*CASES, *NON_EMPTY_CASES])
def test_an_empty_batch_gives_the_shapes_of_any_other(name):
    function, *shapes = (CASES | NON_EMPTY_CASES)[name]

    def result_sizes(batch):
        def operand(spec):
            if "j" in spec:
                return batch.jagged(batch.values(Maker(), *map(int, spec[2:])))
            return Maker()(*(len(batch.lengths) if n == "B" else int(n) for n in spec))

        results = function(*(operand(shape.split()) for shape in shapes))
        results = results if isinstance(results, tuple) else (results,)
        assert {len(y) for y in results} == {len(batch.lengths)}
        return [(str(y.shape[1:]), y.dtype) for y in results]

    assert result_sizes(BATCHES["empty_batch"]) == result_sizes(BATCHES["plain"])


@pytest.mark.parametrize("kind", ["plain", "empty_components", "holey", "transposed"])
def test_a_reduction_over_the_batch_too_sees_each_row_once(kind):
    batch = BATCHES[kind]

    def at_once(values):
        x = batch.jagged(values)
        loss = F.mse_loss(x, x.sin())
        return [x.sum(), x.mean(), x.var(), x.amax(), x.mean((0, 1)), x.mT.sum((0, 2), True), loss]

    def by_rows(values):
        x = crenel.cat(batch.components(values))
        loss = F.mse_loss(x, x.sin())
        return [x.sum(), x.mean(), x.var(), x.amax(), x.mean(0), x.sum(0).view(1, 4, 1), loss]

    assert_same_in_every_mode(at_once, by_rows, [batch.values(Maker(), 4)])


@pytest.mark.parametrize("dtype", ALL, ids=dtype_name)
def test_sums_and_broadcasts_work_in_every_dtype(dtype):
    batch, make = Batch((3, 0, 300)), Maker(dtype)
    x, w = batch.jagged(make(303, 2)), make(3, 1, 2)
    assert_close(pieces(x * w), [part * w[i] for i, part in enumerate(x.unbind())])
    tolerance = 1e-4 if dtype in (crenel.float32, crenel.complex64) else None
    for reduce in [crenel.sum, crenel.mean] if dtype in INEXACT else [crenel.sum]:
        for dims in [(1,), (1, 2)]:
            expected = [reduce(part[None], dims)[0] for part in x.unbind()]
            assert_close(pieces(reduce(x, dims)), expected, tolerance=tolerance)
    assert_close(pieces(x.sum(1, dtype=dtype)), [p.sum(0, dtype=dtype) for p in x], "", tolerance)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("gap", [0, 1])
def test_cross_attention_matches_a_loop(is_causal, gap):
    queries, keys, make = Batch((2, 0, 3, 4), gap), Batch((3, 2, 0, 1), 2 * gap), Maker()
    batches = (queries, keys, keys)

    def at_once(*values):
        operands = (batch.jagged(x) for batch, x in zip(batches, values, strict=True))
        return pieces(attend(*operands, is_causal=is_causal))

    def one_by_one(*values):
        parts = (batch.components(x) for batch, x in zip(batches, values, strict=True))
        return [
            attend(q[None], k[None], v[None], is_causal=is_causal)[0]
            for q, k, v in zip(*parts, strict=True)
        ]

    assert_same_in_every_mode(at_once, one_by_one, [b.values(make, 2, 3) for b in batches])


@each_batch
@pytest.mark.parametrize(
    "function", [lambda x: F.dropout(x, 0.5), lambda x: attend(x, x, x, dropout_p=0.5)]
)
def test_dropout_has_the_derivatives_of_its_own_mask(batch, function):
    def seeded(values):
        crenel.manual_seed(0)
        return function(batch.jagged(values)).values()

    values = batch.values(Maker(), 2, 3)
    assert not seeded(values).isnan().sum()
    check_all_derivatives(seeded, [values])


def test_dropout_keeps_the_components_and_zeroes_or_scales_each_element():
    batch = Batch((200, 0, 300), gap=1)
    x = batch.jagged(batch.values(Maker(), 4))
    crenel.manual_seed(0)
    factors = F.dropout(x, 0.5) / x
    assert [len(part) for part in factors] == [200, 0, 300]
    assert set(factors.values().flatten().tolist()) == {0, 2}


@each_batch
def test_a_jagged_leaf_gets_a_jagged_gradient_with_zeros_in_the_holes(batch):
    make = Maker()
    values, weight = batch.values(make, 4), make(3, 4)

    def loss(x):
        return F.linear(x, weight).tanh().sum(1).square().sum()

    expected = func.grad(lambda values: loss(batch.jagged(values)))(values)
    leaf = batch.jagged(values).detach().requires_grad_()
    loss(leaf).backward()
    for gradient in (leaf.grad, *crenel.autograd.grad(loss(leaf), leaf), func.grad(loss)(leaf)):
        assert gradient.shape == leaf.shape
        assert_close(gradient.values(), expected)


@each_batch
def test_tangents_and_cotangents_may_be_laid_out_unlike_their_tensor(batch):
    x, packed = batch.jagged(batch.values(Maker(), 4)), Batch(batch.lengths)
    direction = packed.jagged(random_like([packed.values(Maker(), 4)], seed=0)[0])
    expected = [part.cos() * v for part, v in zip(x, direction, strict=True)]
    assert_close(pieces(func.jvp(crenel.sin, (x,), (direction,))[1]), expected)
    assert_close(pieces(func.vjp(crenel.sin, x)[1](direction)), expected)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, direction)
        assert_close(pieces(forward_ad.unpack_dual(dual.sin()).tangent), expected)

    leaf = x.detach().requires_grad_()
    (gradient,) = crenel.autograd.grad(leaf.sin(), leaf, direction, create_graph=True)
    (curvature,) = crenel.autograd.grad(gradient, leaf, direction)
    expected = [-part.sin() * v * v for part, v in zip(x, direction, strict=True)]
    assert_close(pieces(curvature), expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_writes_reach_the_values_and_leave_the_holes(dtype):
    batch = Batch((2, 1), gap=1)
    values = crenel.full((6, 2), 7, dtype=dtype)
    x = batch.jagged(values)
    x.zero_().add_(crenel.tensor([1, 2]).view(2, 1, 1))
    x[1].mul_(2)
    x[..., 1] = 5
    assert values.tolist() == [[7, 7], [1, 5], [1, 5], [7, 7], [4, 5], [7, 7]]
