"""Runs trackers on annotated sequences, and computes metrics and plots."""
