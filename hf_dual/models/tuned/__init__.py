"""Faster code for the architectures that hf_dual builds. `Scorer` and `Direction` say when each part runs."""
