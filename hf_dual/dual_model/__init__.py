"""The dual model, and how one is assembled and exported."""
