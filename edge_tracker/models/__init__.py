"""The PyTorch networks. Workstation only."""
