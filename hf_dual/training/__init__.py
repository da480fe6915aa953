"""The losses and the trainers."""
