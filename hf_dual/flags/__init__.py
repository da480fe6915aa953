"""The flags of all commands. Only `checks` imports torch, so that `--help` is answered at once."""
