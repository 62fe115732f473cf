"""Pointwise functions at their poles, tails, ties and other awkward arguments."""

import cmath
import math
from decimal import Decimal, localcontext

import numpy as np
import pytest

import crenel
from crenel import func
from crenel.nn import functional as F
from op_db.special import polygamma

INF, NAN = math.inf, math.nan


def doubles(*values):
    return crenel.tensor(values, dtype=crenel.float64)


def slope(function):
    return func.grad(lambda x: function(x).sum())


def assert_relative(found, expected, tolerance=1e-14):
    np.testing.assert_allclose(found.numpy(), expected, rtol=tolerance)


def tanh(x):
    return 1 - 2 / ((2 * x).exp() + 1)


# In decimal arithmetic, where enough digits make the plain formula right.
ACTIVATIONS = {
    F.silu: lambda x: x / (1 + (-x).exp()),
    F.mish: lambda x: x * tanh((1 + x.exp()).ln()),
    F.logsigmoid: lambda x: -(1 + (-x).exp()).ln(),
    F.softplus: lambda x: x if x > 20 else (1 + x.exp()).ln(),
    F.elu: lambda x: x if x > 0 else x.exp() - 1,
}
TAILS = [-80, -40, -17, -5, -(2**-30), 2**-30, 5, 17, 40]


def exact_derivatives(function):
    """The values, slopes and curvatures at `TAILS`."""
    with localcontext(prec=150):
        step = Decimal(10) ** -25
        left, middle, right = (
            np.array([ACTIVATIONS[function](Decimal(x) + side * step) for x in TAILS])
            for side in (-1, 0, 1)
        )
        exact = [middle, (right - left) / 2 / step, (right - 2 * middle + left) / step**2]
    return np.array(exact, dtype=float)


@pytest.mark.parametrize("function", ACTIVATIONS, ids=lambda function: function.__name__)
@pytest.mark.parametrize(("dtype", "tolerance"), [(crenel.float32, 2e-6), (crenel.float64, 4e-15)])
def test_activations_and_their_slopes_keep_their_digits_in_the_tails(function, dtype, tolerance):
    values, slopes, _ = exact_derivatives(function)
    x = crenel.tensor(TAILS, dtype=dtype)
    assert_relative(function(x), values, tolerance)
    assert_relative(slope(function)(x), slopes, tolerance)


@pytest.mark.parametrize("function", [F.silu, F.mish], ids=lambda function: function.__name__)
def test_gated_activations_keep_the_digits_of_their_curvature_too(function):
    assert_relative(slope(slope(function))(doubles(*TAILS)), exact_derivatives(function)[2], 4e-14)


@pytest.mark.parametrize("function", [F.silu, F.mish, F.softplus, F.hardswish])
def test_a_gated_activation_gives_its_limits_and_keeps_nan(function):
    np.testing.assert_array_equal(function(doubles(-INF, INF, NAN)).numpy(), [0, INF, NAN])
    assert slope(function)(doubles(-INF, INF)).tolist() == [0, 1]


def test_clamp_passes_the_gradient_at_its_bounds_and_hardtanh_does_not():
    x = doubles(-2, -1, 0, 1, 2)
    assert slope(lambda x: x.clamp(-1, 1))(x).tolist() == [0, 1, 1, 1, 0]
    assert slope(lambda x: x.clamp(1, -1))(x).tolist() == [0] * 5
    assert slope(F.hardtanh)(x).tolist() == [0, 0, 1, 0, 0]
    assert F.hardtanh(x.clone(), inplace=True).tolist() == [-1, -1, 0, 1, 1]


def test_erfinv_inverts_erf_from_tiny_arguments_to_the_last_below_one():
    small = [1e-300, 1e-9, 9e-5, 2e-4, 0.3]
    assert_relative(doubles(*map(math.erf, small)).erfinv(), small)
    gaps = [2.0**-k for k in (1, 5, 20, 40, 53)]
    found = (1 - doubles(*gaps)).erfinv().tolist()
    np.testing.assert_allclose([math.erfc(x) for x in found], gaps, rtol=3e-14)
    np.testing.assert_array_equal(doubles(-1, 1, 2, NAN).erfinv().numpy(), [-INF, INF, NAN, NAN])


@pytest.mark.parametrize("n", [0, 1, 2, 5, 30])
def test_polygamma_matches_its_series_on_both_sides_of_zero(n):
    points = np.array([-40.3, -2.75, -1e-6, 1e-6, 0.5, 9.5, 45.0, 300.0])
    assert_relative(crenel.polygamma(n, doubles(*points)), polygamma(n, points), 1e-11)


def test_polygamma_copes_with_poles_and_extremes():
    np.testing.assert_array_equal(
        doubles(0, -0.0, -3, INF).digamma().numpy(), [-INF, INF, NAN, INF]
    )
    assert doubles(0, -3, INF).polygamma(1).tolist() == [INF, INF, 0]
    assert_relative(doubles(-1e15 - 0.5, 1e300).polygamma(1), [math.pi**2, 1e-300])
    exact = math.factorial(200) * sum(Decimal(100 + k) ** -201 for k in range(60))
    assert_relative(doubles(100).polygamma(200), [-float(exact)], 1e-12)


def test_lgamma_has_derivatives_of_any_order():
    x, derivative = np.array([0.7, -1.3]), crenel.lgamma
    for n in range(4):
        derivative = slope(derivative)
        assert_relative(derivative(doubles(*x)), polygamma(n, x), 1e-11)


def test_small_arguments_keep_their_digits():
    z = 3e-12 - 4e-12j
    tensor = crenel.tensor([z], dtype=crenel.complex128)
    assert_relative(tensor.expm1(), [z + z * z / 2])
    assert_relative(tensor.log1p(), [z - z * z / 2])
    assert_relative(doubles(0.5 + 2**-40).logit(), [2**-38])
    assert_relative(slope(crenel.expm1)(doubles(-50)), [math.exp(-50)])


def test_complex_derivatives_take_the_branch_of_the_function():
    z, step = -2 + 0.5j, 1e-6
    for name in ("asin", "acos", "asinh", "acosh"):
        point = crenel.tensor(z, dtype=crenel.complex128)
        _, found = func.jvp(getattr(crenel, name), (point,), (crenel.ones_like(point),))
        exact = getattr(cmath, name)
        assert_relative(found, (exact(z + step) - exact(z - step)) / (2 * step), 1e-8)


def test_logaddexp_takes_infinities():
    x, y = doubles(-INF, INF, -INF, 1000, NAN), doubles(-INF, INF, 3, 1000, 1)
    assert_relative(crenel.logaddexp(x, y), [-INF, INF, 3, 1000 + math.log(2), NAN])
    assert slope(lambda x: crenel.logaddexp(x, y[:4]))(x[:4]).tolist() == [0.5, 0.5, 0, 0.5]


def test_xlogy_is_zero_and_flat_where_x_is_zero():
    y = doubles(0, -1, INF, NAN)
    np.testing.assert_array_equal(crenel.xlogy(0, y).numpy(), [0, 0, 0, NAN])
    assert slope(lambda y: crenel.xlogy(0, y))(y[:3]).tolist() == [0, 0, 0]


def test_derivatives_do_not_overflow_before_the_result_does():
    assert_relative(slope(crenel.asinh)(doubles(1e200)), [1e-200])
    assert_relative(slope(lambda y: crenel.atan2(y, 1e200))(doubles(1e200)), [0.5e-200])
    assert_relative(slope(crenel.atan)(crenel.tensor([300.0]).half()), [1 / 90001], 1e-2)


@pytest.mark.parametrize("dtype", [crenel.float32, crenel.float64])
@pytest.mark.parametrize("name", ["ceil", "floor", "trunc", "round"])
def test_rounding_keeps_signed_zeros_and_huge_numbers(name, dtype):
    sizes = crenel.tensor([0, 0.3, 0.5, 1.5, 2.5, 2**23 - 0.5, 2**40 + 0.5, 1e30, INF], dtype=dtype)
    x = crenel.cat([sizes, -sizes])
    assert getattr(x, name)().numpy().tobytes() == getattr(np, name)(x.numpy()).tobytes()


def test_rounding_to_decimals_leaves_huge_numbers_alone():
    assert doubles(1e300, -INF).round(decimals=20).tolist() == [1e300, -INF]


def test_remainders_and_shifts_take_extreme_integers():
    lowest = crenel.tensor([-(2**63)])
    assert (lowest % -1).item() == lowest.fmod(-1).item() == 0
    assert (7 % crenel.tensor([-3, 3])).tolist() == [-2, 1]
    counts = crenel.tensor([1, 63, 64, -1, 2**62])
    assert (1 << counts).tolist() == [2, -(2**63), 0, 0, 0]
    assert (-4 >> counts).tolist() == [-2, -1, -1, -1, -1]


def test_the_quotient_in_a_remainders_derivative_is_exact():
    for function in (crenel.fmod, crenel.remainder):
        assert slope(lambda y, f=function: f(doubles(1), y))(doubles(0.1)).item() == -9


@pytest.mark.parametrize("exponent", [1, 3, -0.5, -1, -2])
def test_a_common_exponent_gives_what_the_general_power_does(exponent):
    x = doubles(0.3, 7, 1e-90, 1e70, 0, INF)
    assert_relative(x**exponent, (x ** doubles(exponent)).numpy())
    found = slope(lambda x: x**exponent)(x[:4])
    assert_relative(found, exponent * x[:4].numpy() ** (exponent - 1))


def test_nan_to_num_gives_each_dtypes_extremes():
    x = crenel.tensor([INF, -INF, NAN, 2]).half()
    assert x.nan_to_num().tolist() == [65504, -65504, 0, 2]
    assert slope(crenel.nan_to_num)(x).tolist() == [0, 0, 0, 1]


def test_isclose_takes_infinities_and_extreme_integers():
    x, y = doubles(INF, INF, 1, NAN), doubles(INF, -INF, INF, NAN)
    assert x.isclose(y).tolist() == [True, False, False, False]
    assert x.isclose(y, equal_nan=True).tolist() == [True, False, False, True]
    a, b = crenel.tensor([2**62, 2**63 - 1]), crenel.tensor([2**62 + 1, -(2**63)])
    assert a.isclose(b, rtol=0, atol=0.5).tolist() == [False, False]
    assert a.isclose(b, rtol=0, atol=1).tolist() == [True, False]


def test_python_2s_reflected_division_still_divides():
    assert doubles(2, 8).__rdiv__(4).tolist() == [2, 0.5]


def test_allclose_and_equal_answer_for_the_whole_tensor():
    x = doubles(1, 2)
    assert crenel.allclose(x, x + 1e-9) is True
    assert x.allclose(doubles(1, 2.1)) is False
    assert crenel.equal(x, x.long()) is True
    assert not x.equal(x[None])
    assert not doubles(NAN).equal(doubles(NAN))
    assert x[:0].equal(x[:0])
    with pytest.raises(RuntimeError, match="vmap"):
        crenel.vmap(lambda sample: sample * sample.equal(sample))(x)


def test_jagged_tensors_are_equal_only_if_their_lengths_are():
    def jagged(*lengths):
        return crenel.nested.nested_tensor([crenel.ones(n) for n in lengths], layout=crenel.jagged)

    assert jagged(1, 2).equal(jagged(1, 2))
    assert jagged(1, 2).allclose(jagged(1, 2))
    assert not jagged(1, 2).equal(jagged(2, 1))
