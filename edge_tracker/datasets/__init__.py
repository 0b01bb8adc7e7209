"""Sequence discovery, and parsers for box files and COCO annotations."""
