"""Reductions, scans and sorts of jagged tensors, against a loop over dense components."""

import math

import pytest

import crenel
from crenel import func
from jagged_checks import BATCHES, Batch, check_against_components, pieces
from tensor_checks import ORDERED, Maker, as_list, assert_close, dtype_name

X = "B j 3"
HEADS = "B j 2 3"


def inside(x):
    """[B, 2, j, 3], laid out in that order."""
    return x.transpose(1, 2).contiguous()


def tied(x):
    return x.detach().sign() + (x - x.detach())


# Each is a function of a batch, and its operand's shape.
CASES = {
    "softmax": (lambda x: (inside(x).softmax(2), inside(x).log_softmax(2)), HEADS),
    "softmax_innermost": (lambda x: (x.softmax(1), x.log_softmax(1)), "B j"),
    "cumsum": (lambda x: (x.cumsum(1), inside(x).cumsum(2), x.cumsum(2)), HEADS),
    "cumprod": (lambda x: (x.cumprod(1), (x * (x > -1)).mT.cumprod(2)), X),
    "logcumsumexp": (lambda x: x.logcumsumexp(1), X),
    "cummax": (lambda x: (*x.cummax(1), *inside(x).cummin(2)), HEADS),
    "diff": (lambda x: (x.diff(1, 1), x.mT.diff(2), x.diff(2**62, 1), x.diff(1, 1, x, -x)), X),
    "diff_from_start": (lambda x: x.diff(dim=1, prepend=x.sum(1, True)), X),
    "sort": (lambda x: (*x.sort(1), *inside(x).sort(2, True), x.argsort(1), *x.sort(3)), HEADS),
    "prod": (lambda x: (x.prod(1), inside(x * (x > -2)).prod(2, True), x.prod(2)), HEADS),
    "logsumexp": (lambda x: (x.logsumexp(1).exp(), inside(x).logsumexp((1, 2)).exp()), HEADS),
    "norm": (lambda x: tuple(x.norm(p, 1) for p in (0, 1, 2, 3)), X),
    "truth": (lambda x: (x.nansum(1), (x > 0).any(1), (x > 0).all(1), x.count_nonzero(1)), X),
}

# These have no value for an empty component.
NON_EMPTY_CASES = {
    "tied_extremes": (lambda x: (tied(x).amax(1), tied(x).amin((1, 3))), HEADS),
    "max": (lambda x: (*x.max(1), *inside(x).min(2, True)), HEADS),
    "median": (lambda x: (*x.median(1), *inside(x).nanmedian(2), *x.kthvalue(1, 1)), HEADS),
    "topk": (lambda x: (*x.topk(1, 1), *inside(x).topk(1, 2, False), *x.topk(2, 3)), HEADS),
    "std": (lambda x: x.std((1, 2)), X),
    "norm": (lambda x: tuple(x.norm(p, (1, 2)) for p in (math.inf, -1.5)), X),
}


def assert_matches_components(function, x, tolerance=None):
    each = [as_list(function(part[None])) for part in x.unbind()]
    expected = [y[0] for result in zip(*each, strict=True) for y in result]
    assert_close(pieces(function(x)), expected, tolerance=tolerance)


@pytest.mark.parametrize("kind", ["empty_components", "empty_batch", "holey", "transposed"])
@pytest.mark.parametrize("name", CASES)
def test_an_op_along_the_ragged_dim_matches_a_loop(name, kind):
    function, shape = CASES[name]
    check_against_components(BATCHES[kind], function, [shape])


@pytest.mark.parametrize("kind", ["empty_batch", "holey", "transposed"])
@pytest.mark.parametrize("name", NON_EMPTY_CASES)
def test_a_choice_along_the_ragged_dim_matches_a_loop(name, kind):
    function, shape = NON_EMPTY_CASES[name]
    check_against_components(BATCHES[kind], function, [shape])


def test_choices_and_scans_run_along_either_of_two_ragged_dims():
    def function(q, k):
        scores = q.transpose(1, 2) @ k.permute(0, 2, 3, 1)
        return *scores.topk(2, -1), *scores.topk(2, -2), *scores.sort(-2), scores.logsumexp(-1)

    check_against_components(Batch((3, 2, 4), gap=1), function, [HEADS, HEADS])


def test_complex_scans_and_products_match_a_loop():
    def function(x):
        return x.cumprod(1), x.prod(1), x.cumsum(1)

    check_against_components(BATCHES["empty_components"], function, [X], crenel.complex128)


@pytest.mark.parametrize("dtype", ORDERED, ids=dtype_name)
def test_choices_and_scans_work_in_every_dtype(dtype):
    def function(x):
        return x.amax(1), *x.min(1), *x.sort(1), *x.topk(2, 1), *x.cummax(1), x.cumsum(1)

    assert_matches_components(function, Batch((3, 2, 70)).jagged(Maker(dtype)(75, 2)))


def test_an_empty_component_gives_the_identity():
    x = Batch((1, 0)).jagged(crenel.tensor([2.0]))
    found = [x.prod(1), x.logsumexp(1), x.norm(dim=1), x.norm(3, 1), x.any(1), x.all(1)]
    assert [y[1].item() for y in found] == [1, -math.inf, 0, 0, False, True]


@pytest.mark.parametrize("name", ["amax", "amin", "max", "min", "argmax", "median"])
def test_choosing_from_an_empty_component_names_it(name):
    x = Batch((2, 1, 0)).jagged(Maker()(3, 2))
    with pytest.raises(IndexError, match=f"{name}: .* component 2"):
        getattr(x, name)(1)


@pytest.mark.parametrize("name", ["topk", "kthvalue"])
def test_a_component_shorter_than_k_is_named(name):
    x = Batch((2, 1)).jagged(Maker()(3, 2))
    with pytest.raises(RuntimeError, match="k is 2, but component 1 has length 1"):
        getattr(x, name)(2, 1)
    with pytest.raises(RuntimeError, match="k must be at least"):
        getattr(x, name)(-1, 1)


def test_a_nan_or_an_infinity_stays_within_its_component():
    def function(x):
        results = x.softmax(1), x.log_softmax(1), x.cumprod(1), x.logcumsumexp(1), x.logsumexp(1)
        return *results, x.prod(1), *x.max(1), *x.median(1), *x.nanmedian(1), *x.sort(1)

    def gradient(x):
        return func.grad(lambda x: x.cumprod(1).sum() + x.prod(1).sum() + x.amax(1).sum())(x)

    values = Maker()(10, 2)
    values[2, 0], values[3, 1], values[6:8] = math.nan, math.inf, -math.inf
    x = Batch((2,) * 5).jagged(values)
    assert_matches_components(function, x)
    assert_matches_components(gradient, x)


@pytest.mark.parametrize("kind", ["empty_components", "holey", "transposed"])
def test_a_reduction_over_everything_sees_the_flattened_components(kind):
    x = BATCHES[kind].jagged(BATCHES[kind].values(Maker(), 2, 3)).transpose(1, 2)
    flat = crenel.cat([part.flatten() for part in x])
    for name in ("argmax", "argmin", "max", "prod", "median", "std", "norm", "count_nonzero"):
        assert_close(getattr(x, name)(), getattr(flat, name)(), name)


@pytest.mark.parametrize(
    ("lengths", "shape", "dim"),
    [
        ((3, 40000, 1, 700), (-1,), 1),
        ((70, 2500, 3), (-1, 19), 1),
        ((150, 5), (-1, 300), 1),
        ((3, 90, 1) * 40, (3, -1, 5), 2),
        ((3, 90, 1) * 40, (9, -1), 2),
    ],
)
def test_large_inputs_match_a_loop_with_the_same_bits_on_any_threads(lengths, shape, dim):
    def function(x):
        def pulled_back(op):
            result, pull_back = func.vjp(op, x)
            return result, *pull_back(x)

        softmaxes = (
            *pulled_back(lambda x: x.softmax(dim)),
            *pulled_back(lambda x: x.log_softmax(dim)),
        )
        choices = *x.max(dim), *x.sort(dim), *x.topk(1, dim), *x.median(dim), *x.cummin(dim)
        return *softmaxes, *choices, x.amin(dim), x.cumsum(dim), (1 + x / 999).prod(dim)

    values = Maker(crenel.float32)(*(sum(lengths) if size < 0 else size for size in shape))
    offsets = crenel.tensor(Batch(lengths).offsets)
    x = crenel.nested.nested_tensor_from_jagged(values, offsets, jagged_dim=dim)
    assert_matches_components(function, x, tolerance=5e-5)

    before, runs = crenel.get_num_threads(), []
    try:
        for threads in (1, 3):
            crenel.set_num_threads(threads)
            runs.append([y.values() if y.is_nested else y for y in function(x)])
    finally:
        crenel.set_num_threads(before)
    assert all(crenel.equal(a, b) for a, b in zip(*runs, strict=True))
