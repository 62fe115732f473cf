"""Tools for training."""

from crenel.utils import checkpoint

__all__ = ["checkpoint"]
