"""Takes every entry of the op database through each kind of derivative, and through vmap."""

import pytest

import crenel
from derivative_checks import (
    check_forward,
    check_reverse,
    check_second_order,
    check_vmap,
    forward_derivative,
    looped,
    mapped,
    pull_back_by_vjp,
    push_forward_by_jvp,
    random_like,
    reverse_derivative,
    smooth_part,
    subsets,
)
from op_db import OPS
from op_db.entry import resolve
from tensor_checks import INEXACT, as_list, assert_close, dtype_name


def for_ops(condition=lambda op: True, dtypes=(crenel.float64, crenel.complex128)):
    """Over the entries that take tensors, in each of `dtypes` that they support."""
    cases = [
        pytest.param(op, dtype, id=f"{op.id}-{dtype_name(dtype)}")
        for op in filter(condition, OPS)
        for dtype in dtypes
        if dtype in op.dtypes and op.calls(dtype)[0].tensors
    ]
    return pytest.mark.parametrize(("op", "dtype"), cases)


def oracle(op, call, like):
    return like and op.of_tensors(call, like)


@for_ops()
def test_reverse_mode_matches_finite_differences(op, dtype):
    for call in op.calls(dtype):
        check_reverse(op.of_tensors(call), call.tensors, call, oracle(op, call, op.reverse_like))


@for_ops()
def test_forward_mode_matches_finite_differences(op, dtype):
    for call in op.calls(dtype):
        check_forward(op.of_tensors(call), call.tensors, call, oracle(op, call, op.forward_like))


@for_ops()
def test_second_derivatives_match_finite_differences(op, dtype):
    for call in op.calls(dtype):
        likes = [oracle(op, call, like) for like in (op.reverse_like, op.forward_like)]
        check_second_order(op.of_tensors(call), call.tensors, call, *likes)


@for_ops(lambda op: op.has("in_place"))
def test_the_in_place_form_has_the_same_derivatives(op, dtype):
    method = resolve(f"Tensor.{op.name}_")
    for call in op.calls(dtype):
        first, result = call.args[0], op.run(call)
        if isinstance(first, crenel.Tensor) and (op.view or result.shape == first.shape):
            function = op.of_tensors(call, lambda x, *rest, **kw: method(x.clone(), *rest, **kw))
            check_reverse(function, call.tensors, call)
            check_forward(function, call.tensors, call)


@for_ops(dtypes=(crenel.float16, crenel.bfloat16, crenel.float32, crenel.complex64))
def test_derivatives_in_narrow_dtypes_are_close_to_the_wide_ones(op, dtype):
    def widened(tensors):
        return [x.cdouble() if x.is_complex() else x.double() for x in tensors]

    # A derivative is a chain of rounded ops, and its terms may cancel.
    tolerance = {crenel.float16: 2**-6, crenel.bfloat16: 2**-3}.get(dtype, 2e-5)
    for call in op.calls(dtype):
        for derivative in (reverse_derivative, forward_derivative):
            function, point = derivative(op.of_tensors(call), call.tensors)
            found, expected = function(*point), function(*widened(point))
            rounded = [wide.to(x.dtype) for x, wide in zip(found, expected, strict=True)]
            assert_close(found, rounded, f"{derivative.__name__} {call}", tolerance)


def batched_calls(op, dtype, size):
    """Each call, with its tensors stacked from `size` seeds."""
    for versions in zip(*(op.calls(dtype, seed) for seed in range(size)), strict=True):
        samples = zip(*(call.tensors for call in versions), strict=True)
        yield versions[0], [crenel.stack(tensors) for tensors in samples]


def each_batching(op, dtype):
    """Each call with each subset of its tensors batched, and the others shared."""
    for call, batches in batched_calls(op, dtype, size=3):
        for flags in subsets(len(batches)):
            inputs = [x if flag else x[0] for x, flag in zip(batches, flags, strict=True)]
            yield call, inputs, [0 if flag else None for flag in flags], op.vmap_error(flags)


@for_ops(dtypes=(crenel.float64, crenel.int32))
def test_vmap_matches_a_loop(op, dtype):
    for call, inputs, in_dims, error in each_batching(op, dtype):
        function = op.of_tensors(call)
        if error:
            with pytest.raises(RuntimeError, match=error):
                mapped(function, in_dims)(*inputs)
            continue
        check_vmap(function, inputs, in_dims, call)
        pairs = list(zip(inputs, in_dims, strict=True))
        none = mapped(function, in_dims)(*(x if dim is None else x[:0] for x, dim in pairs))
        assert_close(none, [y[:0] for y in looped(function, in_dims)(*inputs)], call)
        if not op.needs_contiguous:
            last = [x if dim is None else x.movedim(0, -1).contiguous() for x, dim in pairs]
            check_vmap(function, last, [None if dim is None else -1 for dim in in_dims], call)


def can_map(op):
    return not op.vmap_error([True])


@for_ops(can_map, dtypes=[crenel.float64])
def test_nested_vmap_matches_nested_loops(op, dtype):
    """The first tensor has both batch dims, or only one; the others have one or both."""
    for call, batches in batched_calls(op, dtype, size=6):
        grids = [x.unflatten(0, (2, 3)) for x in batches]
        others = len(grids) - 1
        cases = [(grids, [0] * len(grids), [0] * len(grids))]
        if others:
            rows = [x[0] for x in grids[1:]]
            cases.append(([grids[0], *rows], [0] + [None] * others, [0] * len(grids)))
        if others and not op.vmap_error([False, True]):
            cases.append(([grids[0][:, 0], *rows], [0] + [None] * others, [None] + [0] * others))
        function = op.of_tensors(call)
        for inputs, outer, inner in cases:
            expected = looped(looped(function, inner), outer)(*inputs)
            assert_close(mapped(mapped(function, inner), outer)(*inputs), expected, call)


def with_derivatives(function):
    """Returns the gradients and the tangents of `function`, along fixed directions."""

    def derivatives(*inputs):
        smooth, chosen = smooth_part(function, inputs)
        gradients = pull_back_by_vjp(smooth, chosen, random_like(smooth(*chosen), seed=1))
        return gradients + as_list(push_forward_by_jvp(smooth, chosen, random_like(chosen, seed=2)))

    return derivatives


@for_ops(can_map)
def test_vmap_and_derivatives_nest_either_way(op, dtype):
    for call, inputs, in_dims, error in each_batching(op, dtype):
        if error or not any(x.dtype in INEXACT for x in inputs):
            continue
        function = op.of_tensors(call)
        check_vmap(with_derivatives(function), inputs, in_dims, f"vmap of derivatives: {call}")
        assert_close(
            with_derivatives(mapped(function, in_dims))(*inputs),
            with_derivatives(looped(function, in_dims))(*inputs),
            f"derivatives of vmap with in_dims {in_dims}: {call}",
        )


@for_ops(can_map)
def test_vmap_over_cotangents_or_tangents_alone_matches_a_loop(op, dtype):
    for call in op.calls(dtype):
        shared = sum(x.dtype in INEXACT for x in call.tensors)
        for derivative in (reverse_derivative, forward_derivative):
            function, point = derivative(op.of_tensors(call), call.tensors)
            seeds = [crenel.stack([x, x.sin()]) for x in point[shared:]]
            if seeds:
                in_dims = [None] * shared + [0] * len(seeds)
                check_vmap(function, point[:shared] + seeds, in_dims, call)
