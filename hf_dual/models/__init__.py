"""The backbones, the scorer and the pair."""
