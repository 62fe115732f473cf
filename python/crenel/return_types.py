"""The named tuples that ops with several results return. Each has its op's name."""

import typing as _typing

from crenel import _C


class cummax(_typing.NamedTuple):
    values: _C.Tensor
    indices: _C.Tensor


class cummin(_typing.NamedTuple):
    values: _C.Tensor
    indices: _C.Tensor


class kthvalue(_typing.NamedTuple):
    values: _C.Tensor
    indices: _C.Tensor


class linalg_cholesky_ex(_typing.NamedTuple):
    L: _C.Tensor
    info: _C.Tensor


class linalg_eigh(_typing.NamedTuple):
    eigenvalues: _C.Tensor
    eigenvectors: _C.Tensor


class linalg_lstsq(_typing.NamedTuple):
    solution: _C.Tensor
    residuals: _C.Tensor
    rank: _C.Tensor
    singular_values: _C.Tensor


class linalg_qr(_typing.NamedTuple):
    Q: _C.Tensor
    R: _C.Tensor


class linalg_slogdet(_typing.NamedTuple):
    sign: _C.Tensor
    logabsdet: _C.Tensor


class linalg_svd(_typing.NamedTuple):
    U: _C.Tensor
    S: _C.Tensor
    Vh: _C.Tensor


class max(_typing.NamedTuple):
    values: _C.Tensor
    indices: _C.Tensor


class median(_typing.NamedTuple):
    values: _C.Tensor
    indices: _C.Tensor


class min(_typing.NamedTuple):
    values: _C.Tensor
    indices: _C.Tensor


class nanmedian(_typing.NamedTuple):
    values: _C.Tensor
    indices: _C.Tensor


class slogdet(_typing.NamedTuple):
    sign: _C.Tensor
    logabsdet: _C.Tensor


class sort(_typing.NamedTuple):
    values: _C.Tensor
    indices: _C.Tensor


class topk(_typing.NamedTuple):
    values: _C.Tensor
    indices: _C.Tensor


class triangular_solve(_typing.NamedTuple):
    solution: _C.Tensor
    cloned_coefficient: _C.Tensor
