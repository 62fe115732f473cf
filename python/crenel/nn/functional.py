"""The functions behind the layers and losses of `crenel.nn`."""

from crenel._C import (
    _functional,
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    pixel_shuffle,
    pixel_unshuffle,
    sigmoid,
    tanh,
)

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cross_entropy",
    "dropout",
    "embedding",
    "fold",
    "gelu",
    "interpolate",
    "layer_norm",
    "linear",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "mse_loss",
    "nll_loss",
    "one_hot",
    "pad",
    "pixel_shuffle",
    "pixel_unshuffle",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "softmax",
    "tanh",
    "unfold",
]

adaptive_avg_pool1d = _functional.adaptive_avg_pool1d
adaptive_avg_pool2d = _functional.adaptive_avg_pool2d
adaptive_avg_pool3d = _functional.adaptive_avg_pool3d
adaptive_max_pool1d = _functional.adaptive_max_pool1d
adaptive_max_pool2d = _functional.adaptive_max_pool2d
adaptive_max_pool3d = _functional.adaptive_max_pool3d
avg_pool1d = _functional.avg_pool1d
avg_pool2d = _functional.avg_pool2d
avg_pool3d = _functional.avg_pool3d
cross_entropy = _functional.cross_entropy
dropout = _functional.dropout
embedding = _functional.embedding
fold = _functional.fold
gelu = _functional.gelu
interpolate = _functional.interpolate
layer_norm = _functional.layer_norm
linear = _functional.linear
log_softmax = _functional.log_softmax
max_pool1d = _functional.max_pool1d
max_pool2d = _functional.max_pool2d
max_pool3d = _functional.max_pool3d
mse_loss = _functional.mse_loss
nll_loss = _functional.nll_loss
one_hot = _functional.one_hot
pad = _functional.pad
relu = _functional.relu
scaled_dot_product_attention = _functional.scaled_dot_product_attention
softmax = _functional.softmax
unfold = _functional.unfold
