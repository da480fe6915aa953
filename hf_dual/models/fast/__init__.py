"""Faster code for the architectures that hf_dual builds. `models.forward` and `models.engine` say when it runs."""
