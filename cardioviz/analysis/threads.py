"""Multithreaded passes over a movie."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

BLOCK_SAMPLES = 2**18  # so that a block stays in the cache
CACHE_LINE = 16  # pixels


def run_in_blocks(function: Callable[[slice], None], count: int, samples_per_item: int, alignment: int = 1) -> None:
    """Call `function` in threads with slices that cover `count` items. It must release the GIL to run in parallel."""
    width = max(alignment, BLOCK_SAMPLES // samples_per_item // alignment * alignment)
    blocks = [slice(start, start + width) for start in range(0, count, width)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list((pool.map if len(blocks) > 1 else map)(function, blocks))
