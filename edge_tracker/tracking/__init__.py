"""Per-target state: the state machine and its appearance, motion and distance models."""
