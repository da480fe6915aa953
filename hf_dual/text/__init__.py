"""Translating text as people have it: several sentences, markup and placeholders, with their own spacing."""
