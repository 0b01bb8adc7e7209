import numpy as np
import pytest

from edge_tracker.sources import Frame, Source
from edge_tracker.sources.prefetch import prefetch_frames


@pytest.mark.parametrize(("shape", "prefetch_count"), [((720, 1280), 3), ((2160, 3840), 1)])
def test_prefetch_count_depends_on_frame_size(shape, prefetch_count):
    decoded_indices = []

    class CountingSource(Source):
        def __iter__(self):
            for index in range(9):
                decoded_indices.append(index)
                yield Frame(np.empty((*shape, 3), np.uint8), index)

    with prefetch_frames(CountingSource()) as frames:
        assert [next(frames).timestamp for _ in range(2)] == [0, 1]
    assert len(decoded_indices) == 2 + prefetch_count
