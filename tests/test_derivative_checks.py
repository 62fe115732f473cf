"""The oracles themselves: each must reject a function that is wrong in just the way it checks."""

import pytest

import crenel
from derivative_checks import check_forward, check_reverse, check_second_order, check_vmap
from tensor_checks import Maker


def slightly_steep(x):
    return x.sin() + 1e-4 * (x - x.detach())


def wrong_in_one_element(x):
    return x + (x - x.detach()) * (crenel.arange(6) == 4)


def unconjugated(x):
    """Has the values of conj(x) and the derivative of x."""
    return x.detach().conj_physical() + (x - x.detach())


@pytest.mark.parametrize("check", [check_reverse, check_forward])
@pytest.mark.parametrize("function", [slightly_steep, wrong_in_one_element, unconjugated])
def test_a_wrong_first_derivative_is_rejected(check, function):
    with pytest.raises(AssertionError):
        check(function, [Maker(crenel.complex128)(6)])


def test_a_wrong_second_derivative_is_rejected_although_the_first_is_right():
    def square_without_curvature(x):
        return x.detach() * (2 * x - x.detach())

    inputs = [Maker()(6)]
    check_reverse(square_without_curvature, inputs)
    check_forward(square_without_curvature, inputs)
    with pytest.raises(AssertionError):
        check_second_order(square_without_curvature, inputs)


def test_a_function_that_vmap_changes_is_rejected():
    calls = []

    def counts_its_calls(x):
        calls.append(x)
        return x * len(calls)

    with pytest.raises(AssertionError):
        check_vmap(counts_its_calls, [Maker()(3, 2)], [0])
