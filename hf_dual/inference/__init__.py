"""Beam search, dual inference and the pipeline."""
