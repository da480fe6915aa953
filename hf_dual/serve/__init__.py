"""`hf-dual serve`: the HTTP API of LibreTranslate, and a page."""
