"""Tensors and autodiff for jagged, sparse and masked data, with PyTorch's API."""

import copyreg as _copyreg

# The subpackages import these names from here, so they come first.
from crenel._C import *  # noqa: F403
from crenel._C import __version__ as __version__
from crenel._grad_mode import enable_grad as enable_grad
from crenel._grad_mode import inference_mode as inference_mode
from crenel._grad_mode import no_grad as no_grad
from crenel._grad_mode import set_grad_enabled as set_grad_enabled
from crenel._printing import set_printoptions as set_printoptions

# isort: split
from crenel import _C
from crenel import autograd as autograd
from crenel import func as func
from crenel import linalg as linalg
from crenel import nested as nested
from crenel import nn as nn
from crenel import optim as optim
from crenel import return_types as return_types
from crenel import testing as testing
from crenel import utils as utils
from crenel.func import vmap as vmap

for _type in (
    _C.Generator,
    _C.OutOfMemoryError,
    _C.Size,
    _C.Tensor,
    _C.device,
    _C.dtype,
    _C.finfo,
    _C.iinfo,
    _C.layout,
    _C.memory_format,
):
    _type.__module__ = __name__

# A module may hold an op as an attribute: pickle and copy then look it up by name.
_copyreg.pickle(type(_C.add), lambda function: function.__qualname__)
