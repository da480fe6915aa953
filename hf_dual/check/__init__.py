"""Judging translations without a reference."""
