"""The backbones, the scorer and the dual model."""
