"""The libraries that can run a direction."""
