"""Parallel text from what a small language has: noisy corpora, documents, a dictionary and a related language."""
