"""Stateless inference: preprocess a crop, run the backend and decode a detection."""
