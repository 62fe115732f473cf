"""Convolution, pooling and interpolation at sizes that cross their kernels' blocks and threads."""

import numpy as np
import pytest

import crenel
from crenel.nn import functional
from op_db import convolution, pooling, resizing
from tensor_checks import Maker, as_array, assert_close

CONVOLUTIONS = {
    "shared_planes": ((3, 70, 19, 21), (21, 70, 3, 3), {"padding": 1}),
    "dilated_shared_planes": ((2, 20, 13, 75), (9, 20, 3, 3), {"padding": (3, 0), "dilation": 2}),
    "first_layer": ((2, 3, 41, 45), (17, 3, 7, 7), {"stride": 2, "padding": 3}),
    "strided_shared_planes": ((2, 4, 40, 50), (30, 4, 4, 4), {"stride": 2, "padding": 1}),
    "many_channels": ((5, 200, 3, 3), (211, 200, 1, 1), {}),
    "depthwise": ((9, 5, 30, 17), (5, 1, 5, 3), {"padding": 2, "groups": 5}),
    "strided_groups": ((2, 12, 20, 31), (9, 4, 2, 5), {"stride": (3, 4), "groups": 3}),
    "long_signal": ((2, 3, 5000), (1, 3, 150), {"padding": 200, "dilation": 3}),
    "volume": ((2, 8, 9, 7, 10), (7, 8, 3, 2, 3), {"padding": 1, "stride": (2, 1, 1)}),
}


def with_gradients(function, inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    result = function(*inputs)
    cotangent = Maker(seed=1).like(result)
    return result, cotangent, crenel.autograd.grad(result, inputs, cotangent)


def convolve(name, dtype):
    input_shape, weight_shape, options = CONVOLUTIONS[name]
    make = Maker(dtype)
    inputs = make(*input_shape, low=-1, high=1), make(*weight_shape, low=-1, high=1)
    conv = getattr(functional, f"conv{len(input_shape) - 2}d")
    return inputs, *with_gradients(lambda x, weight: conv(x, weight, **options), inputs)


def assert_is_transpose(gradient, linear_map, cotangent, tolerance):
    """<gradient, v> = <cotangent, map(v)> for a random v fails if any one element is wrong."""
    direction = np.random.default_rng(2).choice([-1.0, 1.0], tuple(gradient.shape))
    terms = as_array(cotangent) * linear_map(direction)
    error = (as_array(gradient) * direction).sum() - terms.sum()
    assert abs(error) <= tolerance * np.linalg.norm(terms)


@pytest.mark.parametrize(("dtype", "tolerance"), [(crenel.float32, 5e-5), (crenel.float64, 1e-12)])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_large_convolutions_and_their_gradients_match_numpy(name, dtype, tolerance):
    def reference(x, weight):
        return convolution.conv(x, weight, **CONVOLUTIONS[name][2])

    inputs, result, cotangent, (of_input, of_weight) = convolve(name, dtype)
    x, weight = map(as_array, inputs)
    assert_close(result, reference(x, weight), tolerance=tolerance)
    assert_is_transpose(of_input, lambda v: reference(v, weight), cotangent, tolerance)
    assert_is_transpose(of_weight, lambda v: reference(x, v), cotangent, tolerance)


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions_have_the_same_bits_at_any_thread_count(name):
    before = crenel.get_num_threads()
    found = set()
    try:
        for threads in (1, 2, 7):
            crenel.set_num_threads(threads)
            _, result, _, gradients = convolve(name, crenel.float32)
            found.add(b"".join(x.detach().numpy().tobytes() for x in (result, *gradients)))
    finally:
        crenel.set_num_threads(before)
    assert len(found) == 1


def test_integer_convolutions_are_exact_beyond_the_precision_of_float64():
    x = crenel.tensor([[2**60 + 1, 2**60 + 3, 5]])
    assert functional.conv1d(x, crenel.tensor([[[1, 2]]])).tolist() == [[3 * 2**60 + 7, 2**60 + 13]]


def test_a_nan_reaches_only_the_windows_that_hold_it():
    x = crenel.ones(1, 20, 30, 30)
    x[0, 3, 10, 29] = float("nan")
    expected = np.zeros((30, 30), bool)
    expected[9:12, 28:] = True
    for result in (
        functional.conv2d(x, crenel.ones(4, 20, 3, 3), padding=1),
        functional.max_pool2d(x, 3, 1, 1),
        functional.avg_pool2d(x, 3, 1, 1),
    ):
        assert (result[0, 3].isnan().numpy() == expected).all()


def test_the_first_of_equal_maxima_takes_the_gradient():
    x = crenel.full((1, 2, 4), -float("inf"), requires_grad=True)
    values, indices = functional.max_pool2d(x, 2, return_indices=True)
    values.sum().backward()
    assert indices.tolist() == [[[0, 2]]]
    assert x.grad.tolist() == [[[1, 0, 1, 0], [0, 0, 0, 0]]]


def test_large_max_pooling_matches_numpy():
    x = Maker()(5, 30, 17, 23)
    expected = [pooling.max_pool(2, as_array(x), 3, 2, 1, return_indices=flag) for flag in (0, 1)]
    assert_close(functional.max_pool2d(x, 3, 2, 1, return_indices=True), expected)


@pytest.mark.parametrize("size", [(9, 1500), (30, 300)])
def test_large_interpolation_and_its_gradient_match_numpy(size):
    x = Maker()(1, 3, 13, 1100)
    options = {"size": size, "mode": "bicubic", "antialias": True}
    result, cotangent, [gradient] = with_gradients(
        lambda x: functional.interpolate(x, **options), [x]
    )
    assert_close(result, resizing.interpolate(as_array(x), **options), tolerance=1e-11)
    assert_is_transpose(gradient, lambda v: resizing.interpolate(v, **options), cotangent, 1e-11)


@pytest.mark.parametrize(
    "op",
    [
        lambda x: functional.conv2d(x, crenel.ones(2, 4, 2, 2)),
        lambda x: functional.max_pool2d(x, 2),
        lambda x: functional.avg_pool2d(x, 2),
        lambda x: functional.interpolate(x, 5),
        lambda x: functional.pad(x, (1, 1, 1, 1), "reflect"),
    ],
)
def test_a_channels_last_input_gives_a_channels_last_result(op):
    x = Maker(crenel.float32)(2, 4, 6, 6)
    result = op(x.contiguous(memory_format=crenel.channels_last))
    assert result.is_contiguous(memory_format=crenel.channels_last)
    assert op(x).is_contiguous()
    assert_close(result, op(x))


@pytest.mark.parametrize("pad", [(2, -1), (0, 0, 1, 1)])
def test_a_jagged_tensor_is_padded_like_its_components(pad):
    parts = [Maker()(n, 3) for n in (2, 0, 4)]
    batch = crenel.nested.nested_tensor(parts, layout=crenel.jagged)
    assert_close(functional.pad(batch, pad).unbind(), [functional.pad(x, pad) for x in parts])
