"""Frame sources. `for frame in open_source(name)` iterates over any of them."""

from edge_tracker.sources.base import Frame, Source
from edge_tracker.sources.factory import open_source

__all__ = ["Frame", "Source", "open_source"]
