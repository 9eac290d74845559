"""Camera frames and stacks in TIFF files."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import tifffile

from certify.errors import InputError
from certify.files.source import MEBIBYTE, complaint, opened
from certify.inputs import Array, FileName

# Larger stacks are mapped from the disk, which needs them uncompressed and in one piece.
MAX_DECODED_BYTES = 1024 * MEBIBYTE


def read_tiff(path: FileName) -> Array:
    """Return a grey image (rows, columns) or stack (frames, rows, columns), in its own type."""
    with opened(path) as file, _damage_refused(path), tifffile.TiffFile(file) as tiff:
        parts = list(tiff.series)
        if not parts:
            raise InputError(f"{path} holds no image: it may be truncated")
        if len({(part.shape, part.dtype) for part in parts}) > 1:
            shapes = " and ".join(dict.fromkeys(f"{p.shape} {p.dtype}" for p in parts[:9]))
            raise InputError(f"{path} holds unlike images, {shapes}: save one of them alone")
        for part in parts:
            _require_whole(path, part, tiff.filehandle.size)
        _require_every_page(path, tiff)
        first = parts[0]
        if len(parts) * first.nbytes <= MAX_DECODED_BYTES:
            images = [_grey(path, part.asarray(), part) for part in parts]
            return images[0] if len(parts) == 1 else np.concatenate([*map(_as_stack, images)])
        if len(parts) > 1 or first.dataoffset is None:
            raise InputError(
                f"{path} declares {len(parts) * first.nbytes // MEBIBYTE:,} MiB of pixels. Past "
                f"{MAX_DECODED_BYTES // MEBIBYTE:,} MiB a TIFF must be one uncompressed block"
            )
        kind = first.dtype.newbyteorder(tiff.byteorder)
        return _grey(path, np.memmap(file, kind, "r", first.dataoffset, first.shape), first)


def _as_stack(image: Array) -> Array:
    return image.reshape(-1, *image.shape[-2:])


def _require_whole(path: FileName, series: Any, size: int) -> None:
    """Refuse pixels that are declared but absent, which tifffile would fill with zeros."""
    if series.dataoffset is not None:
        whole = series.dataoffset + series.nbytes <= size
    else:
        whole = all(page is not None and _is_whole(page) for page in series.pages)
    if not whole:
        raise InputError(f"{path} is truncated: it lacks pixels of its shape {series.shape}")


def _require_every_page(path: FileName, tiff: tifffile.TiffFile) -> None:
    """Refuse a stack that does not fit its description: tifffile would drop or invent frames."""
    taken = sum(part.size // part.keyframe.size for part in tiff.series)
    dropped = any(page.shape == tiff.pages.first.shape for page in tiff.pages[taken:])
    # A block of frames has a page for each, or else for its first alone.
    invented = tiff.series[0].dataoffset is not None and len(tiff.series) < len(tiff.pages) < taken
    if dropped or invented:
        raise InputError(f"{path} is truncated, or its frames do not match its description")


def _is_whole(page: Any) -> bool:
    pieces = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    size = page.parent.filehandle.size
    return len(pieces) >= math.prod(page.chunked) and all(
        count > 0 and 0 < offset <= size - count for offset, count in pieces
    )


def _grey(path: FileName, image: Array, series: Any) -> Array:
    """Return one channel, and refuse a choice between several."""
    axes = series.axes
    # tifffile itself stores a stack of 3 or 4 frames as colour planes.
    if "S" in axes and not (series.kind == "shaped" and axes.endswith("YX")):
        image, *others = np.moveaxis(image, axes.index("S"), 0)[:3]
        if len(others) != 2 or any((other != image).any() for other in others):
            raise InputError(f"{path} is a colour image: save the camera's counts, in grey")
    if "C" in axes and series.shape[axes.index("C")] > 1 and series.kind != "imagej":
        raise InputError(f"{path} has several channels: save one of them alone")
    image = image.reshape([n for n in image.shape[:-2] if n != 1] + list(image.shape[-2:]))
    if image.ndim > 3:
        raise InputError(f"{path} has axes {axes} of {series.shape}: save one stack of it alone")
    return image


class _Complaints(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage().split("> ")[-1])


@contextmanager
def _damage_refused(path: FileName) -> Iterator[None]:
    """Raise what tifffile only logs: at a broken link it returns the frames read so far."""
    log, heard = logging.getLogger("tifffile"), _Complaints()
    log.addHandler(heard)
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a damaged file fails in the parser, a codec or NumPy
        heard.messages.append(complaint(error))
    finally:
        log.removeHandler(heard)
    if heard.messages:
        raise InputError(f"{path} is truncated, damaged or not a TIFF file: {heard.messages[0]}")
