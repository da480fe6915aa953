"""Writing a pair to a folder or to the Hub."""
