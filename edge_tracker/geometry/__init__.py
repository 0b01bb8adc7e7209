"""Boxes, crops, camera models and depth."""
