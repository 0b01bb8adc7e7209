"""CSV and video output."""
