"""Oracles for the transforms: finite differences for derivatives, and a loop for vmap.

A checked function takes tensors and returns a tensor or a list of them. Derivatives are compared
along random directions, along which a wrong Jacobian all but never agrees with the right one.
"""

import functools
import itertools

import numpy as np

import crenel
from crenel import func
from crenel.autograd import forward_ad
from tensor_checks import INEXACT, Maker, as_array, as_list, assert_close

STEP = 1e-6
TOLERANCE = 1e-6


def smooth_part(function, inputs, positions=None):
    """`function` between only its inexact inputs, or those at `positions`, and outputs."""
    if positions is None:
        positions = [i for i, x in enumerate(inputs) if x.dtype in INEXACT]

    def restricted(*chosen):
        replaced = dict(zip(positions, chosen, strict=True))
        outputs = function(*(replaced.get(i, x) for i, x in enumerate(inputs)))
        return [y for y in as_list(outputs) if y.dtype in INEXACT]

    return restricted, [inputs[i] for i in positions]


def _each_input_and_all(inputs):
    positions = [i for i, x in enumerate(inputs) if x.dtype in INEXACT]
    return [[i] for i in positions] + ([positions] if len(positions) > 1 else [])


@functools.cache
def _direction(shape, dtype, seed):
    return Maker(seed=seed).like(crenel.empty(shape, dtype=dtype))


def random_like(tensors, seed):
    return [_direction(x.shape, x.dtype, (seed, i)).clone() for i, x in enumerate(tensors)]


def finite_differences(function, inputs, directions):
    def at(step):
        pairs = zip(inputs, directions, strict=True)
        moved = [crenel.from_numpy(np.array(as_array(x) + step * as_array(v))) for x, v in pairs]
        return [as_array(y) for y in function(*moved)]

    return [(up - down) / (2 * STEP) for up, down in zip(at(STEP), at(-STEP), strict=True)]


def pull_back_on_tape(function, inputs, cotangents, create_graph=False):
    leaves = [x if x.requires_grad else x.detach().requires_grad_() for x in inputs]
    pairs = [(y, u) for y, u in zip(function(*leaves), cotangents, strict=True) if y.requires_grad]
    if not pairs:
        return [crenel.zeros_like(x) for x in inputs]
    outputs, weights = zip(*pairs, strict=True)
    return list(
        crenel.autograd.grad(
            outputs, leaves, weights, create_graph=create_graph, materialize_grads=True
        )
    )


def pull_back_by_vjp(function, inputs, cotangents):
    return list(func.vjp(function, *inputs)[1](list(cotangents)))


def push_forward_by_duals(function, inputs, tangents):
    with forward_ad.dual_level():
        duals = [forward_ad.make_dual(x, v) for x, v in zip(inputs, tangents, strict=True)]
        outputs = [forward_ad.unpack_dual(y) for y in function(*duals)]
        return [crenel.zeros_like(y) if v is None else v for y, v in outputs]


def push_forward_by_jvp(function, inputs, tangents):
    return func.jvp(function, tuple(inputs), tuple(tangents))[1]


def _inner_product(tensors, arrays):
    return sum(np.vdot(as_array(t), a).real for t, a in zip(tensors, arrays, strict=True))


def check_reverse(function, inputs, context="", like=None, ways=None):
    """`like`, if given, is the function whose derivative `function` must have."""
    for positions in _each_input_and_all(inputs):
        smooth, chosen = smooth_part(function, inputs, positions)
        oracle, _ = smooth_part(like or function, inputs, positions)
        directions = random_like(chosen, seed=1)
        cotangents = random_like(smooth(*chosen), seed=2)
        expected = _inner_product(cotangents, finite_differences(oracle, chosen, directions))
        for pull_back in ways or (pull_back_on_tape, pull_back_by_vjp):
            where = f"{pull_back.__name__} to inputs {positions}: {context}"
            gradients = pull_back(smooth, chosen, cotangents)
            assert [(g.shape, g.dtype) for g in gradients] == [
                (x.shape, x.dtype) for x in chosen
            ], where
            found = _inner_product(gradients, map(as_array, directions))
            assert abs(found - expected) <= TOLERANCE * (1 + abs(expected)), (
                f"{found} is not {expected} in {where}"
            )


def check_forward(function, inputs, context="", like=None):
    for positions in _each_input_and_all(inputs):
        smooth, chosen = smooth_part(function, inputs, positions)
        oracle, _ = smooth_part(like or function, inputs, positions)
        directions = random_like(chosen, seed=3)
        expected = finite_differences(oracle, chosen, directions)
        for push_forward in (push_forward_by_duals, push_forward_by_jvp):
            where = f"{push_forward.__name__} from inputs {positions}: {context}"
            tangents = push_forward(smooth, chosen, directions)
            assert [v.dtype for v in tangents] == [y.dtype for y in smooth(*chosen)], where
            assert_close(tangents, expected, where, TOLERANCE)


def _joined(derivative, function, count, **options):
    return lambda *both: derivative(function, both[:count], both[count:], **options)


def reverse_derivative(function, inputs):
    """The gradients as a function of the inputs and the cotangents, and a point to check it at."""
    smooth, chosen = smooth_part(function, inputs)
    point = chosen + random_like(smooth(*chosen), seed=4)
    return _joined(pull_back_by_vjp, smooth, len(chosen)), point


def forward_derivative(function, inputs):
    """The tangents as a function of the inputs and theirs, and a point to check it at."""
    smooth, chosen = smooth_part(function, inputs)
    return _joined(push_forward_by_jvp, smooth, len(chosen)), chosen + random_like(chosen, seed=5)


def check_second_order(function, inputs, context="", reverse_like=None, forward_like=None):
    smooth, chosen = smooth_part(function, inputs)
    if not chosen:
        return
    gradients, point = reverse_derivative(function, inputs)
    like, _ = reverse_derivative(reverse_like or function, inputs)
    check_reverse(gradients, point, f"over reverse: {context}", like, [pull_back_by_vjp])
    check_forward(gradients, point, f"over reverse: {context}", like)
    taped = _joined(pull_back_on_tape, smooth, len(chosen), create_graph=True)
    check_reverse(taped, point, f"over create_graph: {context}", like, [pull_back_on_tape])

    tangents, point = forward_derivative(function, inputs)
    like, _ = forward_derivative(forward_like or function, inputs)
    check_reverse(tangents, point, f"over forward: {context}", like, [pull_back_by_vjp])


def check_all_derivatives(function, inputs, context=""):
    check_reverse(function, inputs, context)
    check_forward(function, inputs, context)
    check_second_order(function, inputs, context)


def subsets(count):
    """Each non-empty choice among `count` inputs, as flags."""
    return [flags for flags in itertools.product((False, True), repeat=count) if any(flags)]


def looped(function, in_dims):
    """What `vmap(function, in_dims)` must compute."""

    def loop(*batches):
        pairs = list(zip(batches, in_dims, strict=True))
        size = next(x.shape[dim] for x, dim in pairs if dim is not None)
        results = [
            as_list(function(*(x if dim is None else x.select(dim, i) for x, dim in pairs)))
            for i in range(size)
        ]
        return [crenel.stack(samples) for samples in zip(*results, strict=True)]

    return loop


def mapped(function, in_dims):
    return func.vmap(lambda *xs: as_list(function(*xs)), tuple(in_dims), randomness="same")


def check_vmap(function, batches, in_dims, context=""):
    assert_close(
        mapped(function, in_dims)(*batches),
        looped(function, in_dims)(*batches),
        f"in_dims {in_dims}: {context}",
    )
