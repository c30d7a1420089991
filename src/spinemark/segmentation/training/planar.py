"""A 3D network's layers, restated as 2D layers over a batch of planes, for export.

ONNX Runtime has fast kernels only for 2D convolutions. Features here are (planes, channels, rows, columns).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from spinemark.networks.training.layers import Residual, UpBlock


def run_layer(layer: nn.Module, planes: Tensor) -> Tensor:
    """Apply a 3D layer, or a sequence of them, to one volume in inference mode."""
    if isinstance(layer, nn.Conv3d):
        return _run_convolution(layer, planes)
    if isinstance(layer, nn.BatchNorm3d):
        return functional.batch_norm(
            planes, layer.running_mean, layer.running_var, layer.weight, layer.bias, eps=layer.eps
        )
    if not isinstance(layer, nn.Sequential):
        return layer(planes)
    result = planes
    for inner in layer:
        result = run_layer(inner, result)
    return planes + result if isinstance(layer, Residual) else result


def run_up_block(up: UpBlock, coarse: Tensor, fine: Tensor) -> Tensor:
    """Apply a U-Net decoder stage to one volume."""
    doubled = functional.interpolate(run_layer(up.narrow, coarse), scale_factor=2.0)
    pairs = fine.unflatten(0, (-1, 2)) + doubled[:, None]
    return run_layer(up.merge, pairs.flatten(0, 1))


def _run_convolution(layer: nn.Conv3d, planes: Tensor) -> Tensor:
    """Apply a 3D convolution as a 2D one, by stacking the planes that its kernel spans as channels."""
    depth, stride, padding = layer.kernel_size[0], layer.stride[0], layer.padding[0]
    count = int(planes.shape[0]) // stride
    if depth == stride:
        stacked = planes.reshape(count, -1, *map(int, planes.shape[2:]))
    else:
        blank = torch.zeros(padding, *map(int, planes.shape[1:]))
        padded = torch.cat([blank, planes, blank])
        stacked = torch.cat([padded[tap : tap + stride * count : stride] for tap in range(depth)], dim=1)
    kernel = layer.weight.transpose(1, 2).reshape(layer.out_channels, -1, *layer.kernel_size[1:])
    return functional.conv2d(stacked, kernel, layer.bias, layer.stride[1:], layer.padding[1:])
