"""Bundles: the exported graphs and manifest that are deployed to a device."""
