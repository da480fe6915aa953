"""Scores against references, and the tuning of inference weights on them."""
