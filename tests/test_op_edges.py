"""What the op database's random samples never reach: mixed dtypes, ties, zeros and infinities."""

import itertools

import numpy as np
import pytest

import crenel
from crenel import func
from crenel.nn import functional as F
from derivative_checks import pull_back_on_tape, push_forward_by_jvp
from op_db import OPS, pointwise
from op_db.entry import Call
from tensor_checks import ALL, BOOL, COMPLEX, FLOATS, INTEGERS, Maker, assert_close, dtype_name

INF, NAN = float("inf"), float("nan")
KINDS = (BOOL, INTEGERS, FLOATS, COMPLEX)
BINARY = [op for op in OPS if pointwise.MISMATCH in op.errors]
UNARY = [op for op in pointwise.OPS if len(op.typical_calls()[0].args) == 1]


def kind(dtype):
    return next(i for i, dtypes in enumerate(KINDS) if dtype in dtypes)


def promoted(a, b):
    """Of two tensors that have dims."""
    exceptions = {
        frozenset({crenel.uint8, crenel.int8}): crenel.int16,
        frozenset({crenel.float16, crenel.bfloat16}): crenel.float32,
        frozenset({crenel.float64, crenel.complex64}): crenel.complex128,
    }
    return exceptions.get(frozenset({a, b}), max(a, b, key=ALL.index))


def promoted_by_scalar(tensor, scalar):
    """A 0-dim tensor or a number counts only if it is of a higher kind."""
    if kind(scalar) <= kind(tensor):
        return tensor
    return promoted(tensor, crenel.complex64) if tensor in FLOATS else scalar


@pytest.mark.parametrize("op", BINARY, ids=lambda op: op.id)
def test_binary_ops_promote_as_pytorch_does(op):
    options = op.typical_calls()[0].kwargs
    numbers = {crenel.bool: True, crenel.int64: 2, crenel.float32: 1.5, crenel.complex64: 1 + 2j}
    tensors = {dtype: Maker(dtype).exactly([1, 2, 3]) for dtype in ALL}
    for a, b in itertools.product(op.dtypes, repeat=2):
        others = [(tensors[b].T, promoted(a, b)), (tensors[b][1], promoted_by_scalar(a, b))]
        if b in numbers:
            others.append((numbers[b], promoted_by_scalar(a, b)))
        for other, common in others:
            call = Call(tensors[a], other, **options)
            result = op.run(call)
            assert result.dtype == op.result(common), call
            assert_close(result, op.expected(call), call)


@pytest.mark.parametrize(("a", "b"), list(itertools.combinations(ALL, 2)), ids=dtype_name)
def test_joins_and_selections_promote(a, b):
    x, y = crenel.ones(2, dtype=a), crenel.zeros(2, dtype=b)
    expected = crenel.tensor([1, 1, 0, 0]).to(promoted(a, b))
    assert_close(crenel.cat([x, y]), expected)
    assert_close(crenel.stack([x, y]), expected.view(2, 2))
    assert_close(crenel.where(crenel.tensor([True, False]), x, y), expected[1:3])


@pytest.mark.parametrize("other", [crenel.float32, crenel.complex128], ids=dtype_name)
def test_each_gradient_has_the_dtype_of_its_own_input(other):
    x, y = Maker()(3), Maker(other, seed=1)(3)
    cotangent = crenel.ones_like(x * y)
    gradients = pull_back_on_tape(lambda x, y: [x * y], [x, y], [cotangent])
    assert_close(gradients, [y.double(), x.to(other)])


@pytest.mark.parametrize("op", UNARY, ids=lambda op: op.id)
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_unary_ops_match_numpy_at_special_values(op, dtype):
    call = Call(Maker(dtype).exactly([0.0, -0.0, 1.0, -1.0, -100.0, INF, NAN]))
    assert_close(op.run(call), op.expected(call))


# A function, a point where it has a kink or a pole nearby, and the derivative that it takes there.
CONVENTIONS = {
    "abs": (crenel.abs, 0, 0),
    "relu": (crenel.relu, 0, 0),
    "sqrt": (crenel.sqrt, 0, INF),
    "maximum": (lambda x: crenel.maximum(x, crenel.ones(())), 1, 0.5),
    "minimum": (lambda x: crenel.minimum(crenel.ones(()), x), 1, 0.5),
    "amax": (lambda x: crenel.stack([x, x.detach(), x.detach() - 1]).amax(), 1, 0.5),
    "clamp_low": (lambda x: x.clamp(0, 1), 0, 1),
    "clamp_high": (lambda x: x.clamp(0, 1), 1, 1),
    "zeroth_power": (lambda x: x**0, 0, 0),
    "first_power": (lambda x: x**1, 0, 1),
    "power_of_zero": (lambda x: 0**x, 2, 0),
    "unselected_nan": (lambda x: crenel.where(x > 0, x, NAN), 1, 1),
    "sigmoid": (crenel.sigmoid, -1000, 0),
    "gelu": (F.gelu, 1000, 1),
    "gelu_tanh": (lambda x: F.gelu(x, approximate="tanh"), -1000, 0),
    "masked_softmax": (lambda x: crenel.stack([x, x - INF]).softmax(0)[0], 1, 0),
    "masked_log_softmax": (lambda x: crenel.stack([x, x - INF]).log_softmax(0)[0], 1, 0),
    "masked_class": (lambda x: F.cross_entropy(crenel.stack([x, x - INF]), crenel.tensor(0)), 1, 0),
}


@pytest.mark.parametrize("name", CONVENTIONS)
@pytest.mark.parametrize("derivative", [pull_back_on_tape, push_forward_by_jvp])
def test_derivatives_at_awkward_points_keep_their_conventions(name, derivative):
    function, point, expected = CONVENTIONS[name]
    x = Maker().exactly(point)
    assert_close(
        derivative(lambda x: [function(x)], [x], [crenel.ones_like(x)]), np.array(expected)
    )


@pytest.mark.parametrize("label_smoothing", [0.0, 0.25])
@pytest.mark.parametrize("derivative", [pull_back_on_tape, push_forward_by_jvp])
def test_a_nan_in_an_ignored_row_reaches_no_derivative(label_smoothing, derivative):
    def loss(logits):
        return [F.cross_entropy(logits, crenel.tensor([1, -100]), label_smoothing=label_smoothing)]

    clean, spoilt = (Maker().exactly([[0.5, 2.0], [x, 1.0]]) for x in (0.0, NAN))
    seed = clean if derivative is push_forward_by_jvp else Maker().exactly(1.0)
    assert_close(loss(spoilt), loss(clean))
    assert_close(derivative(loss, [spoilt], [seed]), derivative(loss, [clean], [seed]))


def test_addmm_with_a_beta_of_zero_ignores_nan_in_its_input():
    ones = crenel.ones(2, 2)
    assert_close(crenel.addmm(ones * NAN, ones, ones, beta=0), ones * 2)


def test_max_norm_rescales_only_the_rows_that_were_looked_up():
    weight = Maker().exactly([[3, 4], [6, 8], [0.3, 0.4]])
    F.embedding(crenel.tensor([0, 2, 0]), weight, max_norm=1)
    assert_close(weight, np.array([[0.6, 0.8], [6, 8], [0.3, 0.4]]), tolerance=1e-7)


def test_counts_beyond_the_range_of_float16_still_divide():
    count = 2**17
    ones = crenel.ones(count, dtype=crenel.float16)
    assert func.grad(crenel.amax)(ones)[0].item() == 1 / count
    assert func.jvp(crenel.amax, (ones,), (ones,))[1].item() == 1

    def total(weight):
        ids = crenel.zeros(count, dtype=crenel.int64)
        return F.embedding(ids, weight, scale_grad_by_freq=True).sum()

    assert func.grad(total)(ones[:1, None]).item() == 1


def test_a_mean_is_rounded_to_its_dtype_only_at_the_end():
    assert crenel.tensor([1e5, 2 - 1e5]).mean(dtype=crenel.float16).item() == 1


@pytest.mark.parametrize("op", [crenel.clamp_min, crenel.clamp_max, crenel.maximum, crenel.minimum])
def test_a_bound_that_would_wrap_around_is_refused(op):
    with pytest.raises(RuntimeError, match="does not fit in int8"):
        op(crenel.ones(2, dtype=crenel.int8), 300)


def test_uint8_takes_a_negative_lower_bound_but_no_such_upper_bound():
    x = crenel.tensor([5], dtype=crenel.uint8)
    assert x.clamp(-1, 9).item() == x.clamp(min=-1).item() == 5
    with pytest.raises(RuntimeError, match="does not fit in uint8"):
        x.clamp(max=-1)
