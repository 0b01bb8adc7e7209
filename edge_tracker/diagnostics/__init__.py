"""The bench, verify and doctor commands' logic."""
