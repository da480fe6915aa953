"""Reading, filtering and batching text. Nothing here knows about models."""
