"""Helpers for tests of tensor code."""

from crenel.testing._comparison import assert_close
from crenel.testing._creation import make_tensor

__all__ = ["assert_close", "make_tensor"]
