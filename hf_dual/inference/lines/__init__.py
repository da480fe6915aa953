"""Translating lines as people have them: several sentences, markup and placeholders, with their own spacing."""
