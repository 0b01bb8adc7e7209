"""Decodes frames on a background thread, ahead of the consumer."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from edge_tracker.sources.base import Frame, Source

MAX_PREFETCH_FRAMES = 3
# At least one frame is prefetched even if it exceeds this limit, as a 25 MB 4K frame does.
MAX_PREFETCH_BYTES = 13_000_000


@contextmanager
def prefetch_frames(source: Source) -> Iterator[Iterator[Frame]]:
    """Yield an iterator over `source`, and close the source on exit.

    A decoding error is raised after the frames that precede it. A live source is not
    prefetched, because a queue would add latency.
    """
    with closing(iter(source)) as frames, ThreadPoolExecutor(1, "edge-tracker-decode") as executor:

        def iterate_prefetched_frames() -> Iterator[Frame]:
            futures = deque([executor.submit(next, frames, None)])
            while (frame := futures.popleft().result()) is not None:
                capacity = min(
                    max(MAX_PREFETCH_BYTES // frame.color.nbytes, 1), MAX_PREFETCH_FRAMES
                )
                for _ in range(capacity - len(futures)):
                    futures.append(executor.submit(next, frames, None))
                yield frame

        yield frames if source.is_live else iterate_prefetched_frames()
