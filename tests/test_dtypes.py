"""The limits of each dtype, and the default one."""

import numpy as np
import pytest

import crenel
from tensor_checks import INTEGERS, dtype_name


@pytest.mark.parametrize("name", ["float16", "float32", "float64", "complex64", "complex128"])
def test_finfo_matches_numpy(name):
    found, expected = crenel.finfo(getattr(crenel, name)), np.finfo(name)
    for field in ("bits", "eps", "max", "min", "tiny", "smallest_normal"):
        assert getattr(found, field) == float(getattr(expected, field)), field
    assert found.resolution == 10.0**-expected.precision
    assert found.dtype == expected.dtype.name


def test_finfo_of_bfloat16_names_its_extreme_bit_patterns():
    info = crenel.finfo(crenel.bfloat16)
    numbers = crenel.tensor([info.max, info.tiny, 1 + info.eps], dtype=crenel.bfloat16)
    assert numbers.view(crenel.int16).tolist() == [0x7F7F, 0x0080, 0x3F81]


@pytest.mark.parametrize("dtype", INTEGERS, ids=dtype_name)
def test_iinfo_matches_numpy(dtype):
    found, expected = crenel.iinfo(dtype), np.iinfo(dtype_name(dtype))
    assert (found.bits, found.min, found.max) == (expected.bits, expected.min, expected.max)


def test_python_types_stand_for_the_widest_dtypes():
    assert crenel.finfo(float) == crenel.finfo(crenel.float64) != crenel.finfo()
    assert repr(crenel.iinfo(int)) == f"iinfo(min={-(2**63)}, max={2**63 - 1}, dtype=int64)"


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (crenel.finfo, crenel.int64),
        (crenel.finfo, int),
        (crenel.iinfo, crenel.bool),
        (crenel.iinfo, crenel.float32),
        (crenel.set_default_dtype, crenel.int64),
    ],
)
def test_a_dtype_of_the_wrong_kind_is_refused(function, argument):
    with pytest.raises(TypeError):
        function(argument)


def test_numbers_factories_and_promotion_follow_the_default_dtype(request):
    request.addfinalizer(lambda: crenel.set_default_dtype(crenel.float32))
    crenel.set_default_dtype(crenel.float64)
    integers = crenel.arange(3)
    tensors = [
        *(factory(2) for factory in (crenel.empty, crenel.zeros, crenel.rand, crenel.randn)),
        crenel.tensor([0.1]),
        crenel.tensor([]),
        crenel.full((2,), 0.1),
        crenel.arange(2.0),
        crenel.nn.Linear(2, 2).weight,
        integers / 2,
        integers.sin(),
    ]
    assert [x.dtype for x in tensors] == [crenel.float64] * len(tensors)
    assert crenel.tensor(0.1).item() == 0.1
    assert crenel.tensor(1j).dtype == crenel.complex128
    assert crenel.finfo().bits == 64
    assert repr(crenel.ones(1)) == "tensor([1.])"
