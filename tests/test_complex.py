"""Views between real and complex tensors, and of the same bytes as another dtype."""

import numpy as np
import pytest

import crenel
from derivative_checks import check_all_derivatives
from tensor_checks import Maker, assert_close


def test_writes_to_the_parts_reach_the_complex_tensor():
    z = crenel.zeros(3, dtype=crenel.complex64)
    z.real += 1
    z.imag = crenel.arange(3)
    crenel.view_as_real(z)[2, 0] = 5
    assert z.tolist() == [1, 1 + 1j, 5 + 2j]


def test_writes_to_a_complex_view_reach_its_pairs():
    x = crenel.arange(8.0).view(2, 2, 2)
    crenel.view_as_complex(x[:, 1]).mul_(1j)
    assert x.flatten().tolist() == [0, 1, -3, 2, 4, 5, -7, 6]


def test_writes_through_these_views_have_every_derivative():
    def function(z, x):
        z, x = z.clone(), x.clone()
        z.imag.mul_(x[:, 0].clone())
        z.real[1:] = z.imag[:-1] * 3
        crenel.view_as_complex(x).mul_(z)
        return z, x

    check_all_derivatives(function, [Maker(crenel.complex128)(3), Maker()(3, 2)])


@pytest.mark.parametrize(
    "pairs",
    [crenel.ones(2, 3).T, crenel.ones(3, 3)[:, :2], crenel.ones(7)[1:].view(3, 2)],
    ids=["last stride", "odd stride", "odd offset"],
)
def test_view_as_complex_refuses_pairs_that_it_cannot_view(pairs):
    with pytest.raises(RuntimeError, match="must be even"):
        crenel.view_as_complex(pairs)


def test_view_as_complex_refuses_an_odd_stride_between_samples():
    with pytest.raises(RuntimeError, match="must be even"):
        crenel.vmap(crenel.view_as_complex)(crenel.ones(3, 3)[:, :2])


def test_a_conjugate_is_never_deferred():
    z = crenel.tensor([1 + 2j]).conj()
    assert not z.is_conj()
    assert not crenel.is_conj(z)
    assert z.resolve_conj().numpy().tolist() == [1 - 2j]


@pytest.mark.parametrize("name", ["uint8", "int16", "int32", "float32", "int64", "complex128"])
def test_a_view_as_another_dtype_reads_the_same_bytes(name):
    array = np.arange(1, 49, dtype=np.float32).reshape(3, 2, 8)
    x = crenel.from_numpy(array)[1:, :, 4:]
    dtype = getattr(crenel, name)
    np.testing.assert_array_equal(x.view(dtype).numpy(), array[1:, :, 4:].copy().view(name))
    assert_close(crenel.vmap(lambda sample: sample.view(dtype), 1, 1)(x), x.view(dtype))


def test_a_write_through_another_dtype_is_seen_and_stops_backward():
    x = crenel.ones(2, requires_grad=True).clone()
    y = x.sin()
    bits = x.view(crenel.int32)
    bits += 1 << 23
    assert x.tolist() == [2, 2]
    assert not x.view(crenel.float32).requires_grad
    with pytest.raises(RuntimeError, match="sin"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("x", "fragment"),
    [
        (crenel.ones(()), "0-dim"),
        (crenel.ones(3), "the last dim is 3"),
        (crenel.ones(4)[::2], "stride 1"),
        (crenel.ones(4)[1:3], "the offset is 1"),
        (crenel.ones(2, 3)[:, :2], "a stride is 3"),
    ],
)
def test_a_view_as_a_wider_dtype_needs_whole_elements(x, fragment):
    with pytest.raises(RuntimeError, match=fragment):
        x.view(crenel.float64)
