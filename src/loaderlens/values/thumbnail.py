"""A tiny PNG of a value that looks like an image."""

import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaderlens.values.arrays import view
from loaderlens.values.containers import loaded_image

SIDE = 32
_SMALLEST_SIDE = 5
_CHANNELS = (1, 3, 4)
_NEAREST = 0


def thumbnail(value: Any, side: int = SIDE) -> bytes | None:
    """None unless `value` is a decoded PIL image, or a tensor or array with an image's shape."""
    if loaded_image(value):
        pixels = _image_pixels(value, side)
    else:
        array = view(value)
        pixels = None if array is None else _array_pixels(array, side)
    return None if pixels is None else _png(pixels)


def _image_pixels(image: Any, side: int) -> NDArray[np.uint8] | None:
    width, height = image.size
    if not width or not height:
        return None
    scale = min(1, side / max(width, height))
    small = image.resize((max(1, int(width * scale)), max(1, int(height * scale))), _NEAREST)
    small.info = {}  # a palette's transparency would make `convert` warn
    try:
        return np.asarray(small.convert("RGB"))
    except ValueError:
        return None


def _array_pixels(array: NDArray[Any], side: int) -> NDArray[np.uint8] | None:
    if array.ndim == 3 and array.shape[0] in _CHANNELS:
        array = array.transpose(1, 2, 0)
    elif array.ndim == 2 and (array.dtype == np.uint8 or array.shape[0] == array.shape[1] >= 16):
        array = array[:, :, None]
    if array.ndim != 3 or array.shape[2] not in _CHANNELS or min(array.shape[:2]) < _SMALLEST_SIDE:
        return None
    step = -(-max(array.shape[:2]) // side)
    small = array[::step, ::step, :3]
    if small.dtype == np.uint8:
        return small
    numbers = small.astype(np.float32)
    numbers[~np.isfinite(numbers)] = 0
    low, high = numbers.min(), numbers.max()
    if low < 0 or high > 1:
        numbers = (numbers - low) / (high - low or 1)
    return (numbers * 255).astype(np.uint8)


def _png(pixels: NDArray[np.uint8]) -> bytes:
    # Not Pillow's encoder: importing it in every worker costs more than all the previews there.
    height, width, channels = pixels.shape
    lines = np.zeros((height, 1 + width * channels), np.uint8)
    lines[:, 1:] = pixels.reshape(height, -1)
    header = struct.pack(">IIBBBBB", width, height, 8, 2 if channels == 3 else 0, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(lines.tobytes(), 1), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
