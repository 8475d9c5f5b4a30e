"""A fast path for TIFF stacks of many small pages, where tifffile spends most of its time on each page's header."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

MAX_PAGE_BYTES, MAX_STACK_BYTES = 2**15, 2**27
ENTRY_TYPE = np.dtype([("code", "<u2"), ("type", "<u2"), ("count", "<u4"), ("value", "<u4")])
LAYOUT_TAGS = (
    254,
    256,
    257,
    258,
    259,
    277,
    317,
    339,
)  # subfile type, size, bits, compression, samples and their format
STRIP_TAGS = (273, 279)  # the offset and the byte count
SHORT_TYPE = 3
COMPRESSIONS = (5, 8, 32946, 50000)  # LZW, Deflate twice, Zstandard


def read_small_pages(file: Any, path: Path) -> np.ndarray | None:
    """Return the pages of a `TiffFile` if each is one compressed strip of grey integers, all alike. Else None."""
    import imagecodecs
    import tifffile

    first = file.pages.first
    is_plain = first.axes == "YX" and first.dtype.kind in "iu" and first.bitspersample == 8 * first.dtype.itemsize
    is_supported = first.compression in COMPRESSIONS and first.predictor in (1, 2) and first.fillorder == 1
    is_small = first.nbytes <= MAX_PAGE_BYTES and file.filehandle.size <= MAX_STACK_BYTES
    if not (is_plain and is_supported and is_small) or file.is_bigtiff or file.is_ome or file.byteorder != "<":
        return None
    data = path.read_bytes()
    strips = _find_strips(data, first.offset, min(MAX_STACK_BYTES // first.nbytes, len(data) // 64))
    if strips is None or not _holds_one_series(file, (len(strips), *first.shape)):
        return None
    decompress, frames = tifffile.TIFF.DECOMPRESSORS[first.compression], np.empty((len(strips), first.nbytes), np.uint8)
    for (offset, byte_count), frame in zip(strips.tolist(), frames, strict=True):
        if len(decompress(data[offset : offset + byte_count], out=frame)) != first.nbytes:
            return None
    frames = frames.view(first.dtype).reshape(-1, *first.shape)
    return imagecodecs.delta_decode(frames, axis=-1, out=frames) if first.predictor == 2 else frames


def _find_strips(data: bytes, offset: int, max_page_count: int) -> np.ndarray | None:
    """Return the offset and the byte count of each page's only strip, or None if the pages differ in layout."""
    tables: list[bytes] = []
    while offset and len(tables) < max_page_count:
        end = offset + 2 + ENTRY_TYPE.itemsize * struct.unpack_from("<H", data, offset)[0]
        tables.append(data[offset + 2 : end])
        (offset,) = struct.unpack_from("<I", data, end)
    entries = np.frombuffer(b"".join(tables), ENTRY_TYPE)
    layouts, strips = (entries[np.isin(entries["code"], codes)] for codes in (LAYOUT_TAGS, STRIP_TAGS))
    if offset or len(layouts) % len(tables) or len(strips) != 2 * len(tables) or (strips["count"] != 1).any():
        return None
    layouts = layouts.reshape(len(tables), -1)
    values = np.where(strips["type"] == SHORT_TYPE, strips["value"] & 0xFFFF, strips["value"]).reshape(-1, 2)
    return values if (layouts == layouts[0]).all() else None


def _holds_one_series(file: Any, shape: tuple[int, ...]) -> bool:
    if header := file.imagej_metadata:
        return shape[0] == header.get("images") in (header.get("frames"), header.get("slices"))
    return file.pages.first.description in ("", f'{{"shape": {list(shape)}}}')  # as tifffile writes an array
