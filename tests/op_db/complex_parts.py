"""Ops that take complex numbers apart or put them together."""

import numpy as np

import crenel
from op_db.entry import Call, Op, Raises, floats, to_real
from op_db.pointwise import PAIRS, SHAPES, each_shape
from tensor_checks import ALL, COMPLEX

PARTS = (crenel.float32, crenel.float64)


def parts(make):
    return [Call(make(*a), make(*b)) for a, b in PAIRS]


def to_complex(dtype):
    return crenel.promote_types(dtype, crenel.complex64)


def from_parts(name, reference):
    errors = [
        Raises(RuntimeError, "is float64", Call(floats(2), floats(2).double())),
        Raises(RuntimeError, "out must be", Call(floats(2), floats(2), out=floats(2).cdouble())),
    ]
    return Op(name, reference, parts, PARTS, to_complex, "out", errors=errors)


def is_real(x):
    return not x.is_complex()


OPS = [
    Op("conj", np.conj, each_shape, forms="method", view=is_real),
    Op("resolve_conj", np.asarray, each_shape, forms="method", view=True),
    Op("real", np.real, each_shape, ALL, to_real, view=True),
    Op("imag", np.imag, each_shape, COMPLEX, to_real, view=True),
    Op("Tensor.real", np.real, each_shape, ALL, to_real, view=True),
    Op("Tensor.imag", np.imag, each_shape, COMPLEX, to_real, view=True),
    Op(
        "view_as_real",
        lambda z: np.stack([z.real, z.imag], -1),
        each_shape,
        COMPLEX,
        to_real,
        view=True,
    ),
    Op(
        "view_as_complex",
        lambda x: x[..., 0] + 1j * x[..., 1],
        lambda make: [Call(make(*shape, 2)) for shape in SHAPES],
        PARTS,
        to_complex,
        errors=[Raises(RuntimeError, "size 2", Call(floats(2, 3)))],
        # The layouts that it refuses, and that it shares memory, are tested in test_complex.py.
        through=lambda view, x: view(x.clone(memory_format=crenel.contiguous_format)),
    ),
    from_parts("complex", lambda x, y: x + 1j * y),
    from_parts("polar", lambda size, angle: size * np.exp(1j * angle)),
]
