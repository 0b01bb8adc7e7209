"""File operations, configuration parsing, optional imports and system information."""
