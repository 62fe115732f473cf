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


class sort(_typing.NamedTuple):
    values: _C.Tensor
    indices: _C.Tensor


class topk(_typing.NamedTuple):
    values: _C.Tensor
    indices: _C.Tensor
