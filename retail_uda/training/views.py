"""The papers' views, made for a whole batch on its own device. Images are floats from 0 to 1, channels first."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from retail_uda.models.network import to_grey

_BLUR_WIDTH = 23


def to_floats(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).float().div_(255)


def centre_crop(images: Tensor, side: int) -> Tensor:
    """The middle 224 of 256 pixels, at `side`."""
    margin = images.shape[-1] // 16
    middle = images[..., margin:-margin, margin:-margin]
    if middle.shape[-1] == side:
        return middle
    return functional.interpolate(middle, (side, side), mode="bilinear", antialias=True)


def random_resized_crop(images: Tensor, side: int, rng: np.random.Generator, flip: bool) -> Tensor:
    """8% to all of the area at an aspect of 3:4 to 4:3. As in torchvision, the first of ten tries that fits."""
    count = len(images)
    area, aspect = rng.uniform(0.08, 1, (count, 10)), np.exp(rng.uniform(np.log(3 / 4), np.log(4 / 3), (count, 10)))
    tries = np.sqrt(np.stack([area * aspect, area / aspect], axis=2))
    tries = np.concatenate([tries, np.ones((count, 1, 2))], axis=1)
    size = tries[np.arange(count), (tries <= 1).all(axis=2).argmax(axis=1)]
    placement = np.concatenate([size[:, None] * np.eye(2), (rng.uniform(-1, 1, (count, 2)) * (1 - size))[..., None]], 2)
    if flip:
        placement[:, 0, 0] *= rng.choice([-1, 1], count)
    grid = functional.affine_grid(beside(images, placement), [count, 3, side, side], align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def random_flip(images: Tensor, rng: np.random.Generator) -> Tensor:
    return torch.where(beside(images, rng.random((len(images), 1, 1, 1)) < 0.5), images.flip(-1), images)


def positive_view(anchors: Tensor, rng: np.random.Generator) -> Tensor:
    count = len(anchors)
    images = random_resized_crop(anchors, anchors.shape[-1], rng, flip=False)
    jittered, order = rng.random(count) < 0.8, rng.random((count, 4)).argsort(axis=1)
    for turn in order.T:
        for number, adjust in enumerate((_brightness, _contrast, _saturation, shift_hue)):
            if len(rows := np.flatnonzero(jittered & (turn == number))):
                amounts = rng.uniform(*((-0.2, 0.2) if adjust is shift_hue else (0.2, 1.8)), (len(rows), 1, 1, 1))
                index = beside(images, rows)
                images[index] = adjust(images[index], beside(images, amounts)).clamp(0, 1)
    images = _saturation(images, beside(images, (rng.random((count, 1, 1, 1)) >= 0.2) * 1.0))
    return gaussian_blur(images, beside(images, rng.uniform(0.1, 2, count)))


def shuffle_tiles(images: Tensor, tile: int, rng: np.random.Generator) -> Tensor:
    """P-Shuffle, with a new permutation for each image."""
    tiles = _to_tiles(images, tile)
    order = beside(images, rng.random(tiles.shape[:2]).argsort(axis=1))
    return _from_tiles(tiles[torch.arange(len(tiles), device=images.device)[:, None], order])


def rotate_tiles(images: Tensor, tile: int, rng: np.random.Generator) -> Tensor:
    """P-Rotate."""
    tiles = turned = _to_tiles(images, tile)
    quarters = beside(images, rng.integers(4, size=(*tiles.shape[:2], 1, 1, 1)))
    for quarter in (1, 2, 3):
        turned = torch.where(quarters == quarter, tiles.rot90(quarter, (-2, -1)), turned)
    return _from_tiles(turned)


def infill(images: Tensor, area: float) -> Tensor:
    """P-Infill: the central square is overwritten with strips from the top and bottom edges."""
    side = images.shape[-1]
    half = round(side * area**0.5 / 2)
    middle = slice(side // 2 - half, side // 2 + half)
    filled = images.clone()
    filled[..., middle, middle] = torch.cat([images[..., :half, middle], images[..., side - half :, middle]], dim=-2)
    return filled


def gaussian_blur(images: Tensor, sigmas: Tensor) -> Tensor:
    reach = min(_BLUR_WIDTH // 2, images.shape[-1] - 1)
    offsets = torch.arange(-reach, reach + 1, device=images.device)
    # Taps too small to matter are zeroed, since a CPU is very slow on denormal numbers.
    kernels = functional.threshold((-0.5 * (offsets / sigmas[:, None]) ** 2).softmax(1), 1e-9, 0)
    kernels = kernels.repeat_interleave(3, 0)
    planes = functional.pad(images, (reach,) * 4, mode="reflect").flatten(0, 1)[None]
    planes = functional.conv2d(planes, kernels[:, None, None, :], groups=len(kernels))
    return functional.conv2d(planes, kernels[:, None, :, None], groups=len(kernels)).reshape(images.shape)


def shift_hue(images: Tensor, turns: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    value = images.amax(1, keepdim=True)
    chroma = value - images.amin(1, keepdim=True)
    spread = chroma.clamp_min(1e-8)
    sixths = torch.where(value == green, (blue - red) / spread + 2, (red - green) / spread + 4)
    sixths = torch.where(value == red, (green - blue) / spread, sixths) + 6 * turns
    places = torch.cat([sixths + 5, sixths + 3, sixths + 1], dim=1) % 6
    return value - chroma * torch.minimum(places, 4 - places).clamp(0, 1)


def beside(images: Tensor, values: np.ndarray) -> Tensor:
    """Random numbers are drawn on the host, and sent without waiting for the device."""
    tensor = torch.from_numpy(values.astype(np.float32) if values.dtype.kind == "f" else values)
    return (tensor.pin_memory() if images.is_cuda else tensor).to(images.device, non_blocking=True)


def _brightness(images: Tensor, amounts: Tensor) -> Tensor:
    return images * amounts


def _contrast(images: Tensor, amounts: Tensor) -> Tensor:
    return torch.lerp(to_grey(images).mean((2, 3), keepdim=True), images, amounts)


def _saturation(images: Tensor, amounts: Tensor) -> Tensor:
    return torch.lerp(to_grey(images), images, amounts)


def _to_tiles(images: Tensor, tile: int) -> Tensor:
    return images.unfold(2, tile, tile).unfold(3, tile, tile).permute(0, 2, 3, 1, 4, 5).flatten(1, 2)


def _from_tiles(tiles: Tensor) -> Tensor:
    across = round(tiles.shape[1] ** 0.5)
    return tiles.unflatten(1, (across, across)).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
