"""Reductions, scans and sorts at sizes and points that the op database does not reach."""

import pickle

import numpy as np
import pytest

import crenel
from crenel import func
from derivative_checks import check_all_derivatives, check_vmap
from op_db.contractions import cdist
from op_db.order import choosing, in_order, last_extremes, median, nanmedian
from tensor_checks import Maker, as_array, assert_close, dtype_name

INF, NAN = float("inf"), float("nan")
# One long line, many short ones, and columns that fill several strips.
LAYOUTS = [((70001,), 0), ((900, 75), 1), ((2, 70, 1100), 1), ((30000, 3), 0)]


def doubles(values):
    return crenel.tensor(values, dtype=crenel.float64)


def gradient(function, values):
    return func.grad(lambda x: function(x).sum())(doubles(values)).tolist()


@pytest.mark.parametrize(("shape", "dim"), LAYOUTS)
@pytest.mark.parametrize("dtype", [crenel.float32, crenel.float64, crenel.int64], ids=dtype_name)
def test_large_sorts_are_stable(shape, dim, dtype):
    x = Maker(dtype)(*shape, low=-500, high=500).half().to(dtype)
    for descending in (False, True):
        order = np.argsort(-as_array(x) if descending else as_array(x), dim, kind="stable")
        assert_close(x.sort(dim, descending), [np.take_along_axis(as_array(x), order, dim), order])
        for k in (1, 24, shape[dim] // 5, shape[dim] // 2):
            assert_close(x.topk(k, dim, descending).indices, order.take(range(k), dim))
    middle = np.argsort(as_array(x), dim, kind="stable").take((shape[dim] - 1) // 2, dim)
    assert_close(x.median(dim).indices, middle)


@pytest.mark.parametrize("repeats", [1, 4, 40])
@pytest.mark.parametrize("dtype", [crenel.float32, crenel.float64], ids=dtype_name)
def test_nan_sorts_last_and_the_two_zeros_tie(repeats, dtype):
    line = np.array([0.0, -0.0, -NAN, INF, 1e-40, 0.0, NAN, -INF, -1e-40, 2.0] * repeats)
    x = crenel.from_numpy(line).to(dtype)
    for descending in (False, True):
        assert x.argsort(0, descending).tolist() == in_order(line, descending)
        assert x.topk(1, 0, descending).indices.tolist() == in_order(line, descending)[:1]
    assert x.median(0).indices.item() == median(line)
    assert x.nanmedian(0).indices.item() == nanmedian(line)
    assert x.median().isnan()


def test_the_extreme_integers_sort_in_order():
    values = [2**63 - 1, 0, -(2**63), -1, 2**53 + 1, 2**53] * 50
    assert crenel.tensor(values).sort().values.tolist() == sorted(values)
    assert crenel.tensor(values).topk(3, largest=False).values.tolist() == [-(2**63)] * 3


def test_a_running_extreme_stays_nan_and_takes_the_last_tie():
    x = doubles([1, 1, 0, NAN, 5, NAN])
    assert x.cummax(0).indices.tolist() == [0, 1, 1, 3, 3, 5]
    assert x.cummin(0).indices.tolist() == [0, 1, 2, 3, 3, 5]


@pytest.mark.parametrize(("shape", "dim"), LAYOUTS)
def test_large_scans_and_products_match_numpy(shape, dim):
    x = Maker()(*shape, low=0.99, high=1.01)
    array = as_array(x)
    assert_close(x.cumsum(dim), array.cumsum(dim))
    assert_close(x.cumprod(dim), array.cumprod(dim))
    assert_close(x.logcumsumexp(dim), np.logaddexp.accumulate(array, dim))
    assert_close(x.cummax(dim).values, np.maximum.accumulate(array, dim))
    assert_close(x.prod(dim), array.prod(dim))
    turns = x * (0.6 + 0.8j)
    assert_close(turns.prod(dim), as_array(turns).prod(dim), tolerance=1e-10)
    odd = Maker(crenel.int64)(*shape) * 2 + 1
    assert_close(odd.prod(dim), as_array(odd).prod(dim))


def test_positions_of_running_extremes_cross_strips():
    x = Maker(crenel.int32)(4, 1100)
    assert_close(x.cummin(0), choosing(last_extremes(np.argmin))(as_array(x), 0))


def test_a_float32_cumsum_stays_accurate_over_millions_of_elements():
    x = Maker(crenel.float32)(3_000_000, low=0, high=1)
    assert_close(x.cumsum(0), as_array(x).cumsum(), tolerance=1e-7)


@pytest.mark.parametrize("product", [crenel.prod, lambda x: x.cumprod(0)[-1]])
def test_the_third_derivative_of_a_product_is_exact_at_zeros(product):
    def mixed_second(x):
        return func.jvp(func.grad(product), (x,), (doubles([1, 0, 0, 0]),))[1][1]

    assert gradient(mixed_second, [0, 0, 0, 5]) == [0, 0, 5, 0]


def test_logsumexps_take_infinities_and_large_numbers():
    x = doubles([[-INF, -INF], [-INF, 1], [INF, INF], [INF, -INF], [1e4, 1e4], [NAN, INF]])
    with np.errstate(invalid="ignore"):
        running = np.logaddexp.accumulate(as_array(x), 1)
    assert_close(x.logcumsumexp(1), running)
    assert_close(x.logsumexp(1), running[:, 1])
    assert crenel.empty(2, 0).logsumexp(1).tolist() == [-INF, -INF]


@pytest.mark.parametrize(
    ("function", "point", "expected"),
    [
        (lambda x: x.logsumexp(1), [[-INF, -INF], [-INF, 1]], [[0, 0], [0, 1]]),
        (lambda x: x.logcumsumexp(0), [-INF, -INF, 1, -INF, INF], [0, 0, 2, 0, 0]),
        (crenel.max, [1, 3, 3], [0, 0.5, 0.5]),
        (crenel.max, [1, NAN, 3], [0, 1, 0]),
        (lambda x: x.max(0).values, [1, 3, 3], [0, 1, 0]),
        (crenel.median, [2, 1, 2, 3], [0.5, 0, 0.5, 0]),
        (crenel.nanmedian, [NAN, 0, -1, 1], [0, 1, 0, 0]),
        (crenel.nanmedian, [NAN, 0, 2, 1], [0, 0, 0, 1]),
        (crenel.std, [2, 2, 2], [0, 0, 0]),
        *((lambda x, p=p: x.norm(p), [0, 0], [0, 0]) for p in (0.5, 1, 2, 3, -1, INF)),
        (lambda x: x.norm(0.5), [0, 4], [0, 1]),
        (lambda x: x.norm(-1), [0, 4], [0, 0]),
        (lambda x: crenel.cdist(x, x), [[1, 0], [1, 0], [1, 2]], [[0, -2], [0, -2], [0, 4]]),
    ],
)
def test_gradients_at_ties_zeros_and_infinities(function, point, expected):
    assert gradient(function, point) == expected


def test_a_finite_element_beside_infinity_gets_no_gradient_from_logsumexp():
    assert gradient(lambda x: x.logsumexp(0), [INF, 1e4])[1] == 0


def test_a_high_order_norm_does_not_overflow():
    assert_close(crenel.tensor([1e20, 1e20]).norm(10), np.array(1e20 * 2**0.1))


def test_einsum_does_not_form_an_outer_product_that_it_can_avoid():
    # Left to right, the first product would have 2^40 elements.
    v = crenel.ones(2**20, dtype=crenel.float64)
    assert crenel.einsum("i,j,i,j->", v, v, v, v).item() == 2**40
    assert crenel.einsum("i,j->", [v, v]).item() == 2**40


def test_tensordot_takes_its_dims_as_a_tensor():
    a, b = Maker()(2, 3), Maker(seed=1)(3, 4)
    for dims in (crenel.tensor(1), crenel.tensor([1]), crenel.tensor([[1], [0]])):
        assert_close(crenel.tensordot(a, b, dims), a @ b)


@pytest.mark.parametrize("p", [2, 3])
def test_cdist_in_blocks_has_every_derivative(p):
    def distances(x1, x2):
        return crenel.cdist(x1, x2, p, "donot_use_mm_for_euclid_dist")

    make = Maker()
    x1, x2 = make(5, 300), make(300, 300)
    assert_close(distances(x1, x2), cdist(as_array(x1), as_array(x2), p))
    check_all_derivatives(distances, [x1, x2])
    check_vmap(distances, [make(2, 5, 300), x2], [0, None])


def test_results_are_named_tuples_that_pickle():
    result = crenel.tensor([2, 1]).sort()
    assert type(result) is crenel.return_types.sort
    assert result._fields == ("values", "indices")
    assert pickle.loads(pickle.dumps(type(result)(1, 2))) == (1, 2)


def test_an_out_tuple_is_checked_before_anything_is_written():
    values = crenel.zeros(2)
    with pytest.raises(RuntimeError, match=r"out\[1\] is int8"):
        crenel.sort(crenel.ones(2), out=(values, crenel.zeros(2, dtype=crenel.int8)))
    with pytest.raises(TypeError, match="must hold 2 tensors"):
        crenel.sort(crenel.ones(2), out=(values,))
    assert values.tolist() == [0, 0]


JAGGED_OPS = {
    "all": lambda x, dim: (x > -2).all(dim),
    "cummax": lambda x, dim: x.cummax(dim).values,
    "cumprod": crenel.cumprod,
    "logsumexp": crenel.logsumexp,
    "max": lambda x, dim: x.max(dim).values,
    "median": lambda x, dim: x.median(dim).indices,
    "norm": lambda x, dim: x.norm(3, dim) + x.norm(2, dim),
    "prod": crenel.prod,
    "sort": lambda x, dim: x.sort(dim).values,
    "std": lambda x, dim: x.std(dim, correction=0),
}


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("name", JAGGED_OPS)
def test_a_jagged_batch_matches_its_components(name, dim):
    op, make = JAGGED_OPS[name], Maker()
    parts = [make(length, 3) for length in (4, 1, 2)]
    batch = crenel.nested.nested_tensor(parts, layout=crenel.jagged)
    assert_close(op(batch, dim).unbind(), [op(part, dim - 1) for part in parts])
