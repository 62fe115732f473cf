"""gradcheck rejects what is wrong, and `crenel.testing` compares and makes tensors."""

import math

import numpy as np
import pytest

import crenel
from crenel.autograd import Function, GradcheckError, gradcheck, gradgradcheck
from crenel.testing import assert_close, make_tensor


def square_with(backward=None, jvp=None):
    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return x * x

        @staticmethod
        def backward(ctx, g):
            return (backward or (lambda g, x: 2 * g * x.conj()))(g, *ctx.saved_tensors)

        @staticmethod
        def jvp(ctx, t):
            return (jvp or (lambda t, x: 2 * t * x))(t, *ctx.saved_tensors)

    return Square.apply


def sample(dtype=crenel.float64):
    crenel.manual_seed(0)
    return make_tensor(2, 3, dtype=dtype, low=1, high=2, requires_grad=True)


@pytest.mark.parametrize("fast_mode", [False, True])
@pytest.mark.parametrize("dtype", [crenel.float64, crenel.complex128])
def test_gradcheck_accepts_right_rules_and_restores_its_input(dtype, fast_mode):
    x = sample(dtype)
    options = {"check_batched_grad": True, "fast_mode": fast_mode}
    assert gradcheck(square_with(), x, check_forward_ad=True, **options)
    assert gradgradcheck(square_with(), x, check_fwd_over_rev=True, **options)
    assert gradcheck(crenel.abs, x, check_forward_ad=True, check_batched_forward_grad=True)
    assert_close(x, sample(dtype), rtol=0, atol=0)
    assert x.grad is None


@pytest.mark.parametrize("fast_mode", [False, True])
@pytest.mark.parametrize(
    ("rules", "dtype", "message"),
    [
        ({"backward": lambda g, x: 2.02 * g * x}, crenel.float64, "reverse mode"),
        ({"backward": lambda g, x: (2 * g * x).flip(0)}, crenel.float64, "reverse mode"),
        ({"backward": lambda g, x: 2 * g * x}, crenel.complex128, "reverse mode"),
        ({"backward": lambda g, x: None}, crenel.float64, "reverse mode"),
        ({"jvp": lambda t, x: t * x}, crenel.float64, "forward mode"),
        ({"jvp": lambda t, x: 2 * t.conj() * x}, crenel.complex128, "forward mode"),
        (
            {"backward": lambda g, x: 2 * crenel.tensor(g.tolist()).double() * x},
            crenel.float64,
            "vmap",
        ),
    ],
)
def test_gradcheck_rejects_a_wrong_rule(rules, dtype, message, fast_mode):
    options = {"check_forward_ad": True, "check_batched_grad": True, "fast_mode": fast_mode}
    with pytest.raises(GradcheckError, match=message):
        gradcheck(square_with(**rules), sample(dtype), **options)
    assert not gradcheck(square_with(**rules), sample(dtype), raise_exception=False, **options)


def test_gradgradcheck_rejects_a_backward_that_hides_its_input():
    square = square_with(backward=lambda g, x: 2 * g * x.detach())
    assert gradcheck(square, sample())
    with pytest.raises(GradcheckError):
        gradgradcheck(square, sample())


def test_gradcheck_sees_a_captured_input_and_needs_something_to_check():
    weight = sample()
    assert gradcheck(lambda x, _: (x * weight, x.argmax()), (sample(), weight))
    with pytest.raises(ValueError, match="requires grad"):
        gradcheck(crenel.sin, weight.detach())


ONE = crenel.ones(2)


@pytest.mark.parametrize(
    ("actual", "expected", "options"),
    [
        (ONE, ONE + 1e-6, {}),
        ({"a": [ONE, 2, None]}, {"a": (ONE, 2.0, None)}, {}),
        (np.ones(2), np.ones(2) + 1e-9, {}),
        (ONE, ONE.double(), {"check_dtype": False}),
        (ONE * math.nan, ONE * math.nan, {"equal_nan": True}),
        (ONE * math.inf, ONE * math.inf, {}),
        (ONE, ONE * 1.05, {"rtol": 0.1, "atol": 0}),
    ],
)
def test_assert_close_accepts(actual, expected, options):
    assert assert_close(actual, expected, **options) is None


@pytest.mark.parametrize(
    ("actual", "expected", "options", "message"),
    [
        (ONE, crenel.tensor([1.0, 1.001]), {}, r"1 of 2 .* index \(1,\)"),
        (ONE.double(), ONE.double() + 1e-6, {}, "not close"),
        (crenel.tensor(2**60), crenel.tensor(2**60 + 1), {}, "not close"),
        (ONE * math.nan, ONE * math.nan, {}, "not close"),
        (ONE, ONE[:1], {}, "shapes"),
        (ONE, ONE.double(), {}, "dtypes"),
        (ONE, ONE[:1].expand(2), {"check_stride": True}, "strides"),
        ({"a": [ONE]}, {"a": [ONE * 2]}, {}, r"\['a'\]\[0\]"),
        ([ONE], [ONE, ONE], {}, "lengths"),
        (1.0, 1.1, {"msg": lambda text: f"mine: {text}"}, "^mine: The values"),
        (crenel.nested.nested_tensor([ONE]), crenel.nested.nested_tensor([ONE[:1]]), {}, "shapes"),
    ],
)
def test_assert_close_says_what_differs(actual, expected, options, message):
    with pytest.raises(AssertionError, match=message):
        assert_close(actual, expected, **options)


def test_assert_close_refuses_unlike_types():
    with pytest.raises(TypeError, match="Tensor with ndarray"):
        assert_close(ONE, np.ones(2, np.float32))


@pytest.mark.parametrize("dtype", [crenel.uint8, crenel.int64, crenel.float16, crenel.float64])
def test_make_tensor_follows_its_options(dtype):
    x = make_tensor((40, 5), dtype=dtype, low=0, high=3, exclude_zero=True, noncontiguous=True)
    assert (x.shape, x.dtype, x.is_contiguous()) == ((40, 5), dtype, False)
    assert 0 < x.amin().item() < x.amax().item() < 3
