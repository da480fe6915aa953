"""A pair as `export --ctranslate2` writes it. Nothing here imports torch or transformers."""
