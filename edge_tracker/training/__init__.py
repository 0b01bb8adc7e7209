"""The training pipeline and its data sampling. Workstation only."""
