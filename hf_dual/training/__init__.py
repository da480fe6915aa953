"""The losses and the trainers."""

from hf_dual import aliases as _aliases  # noqa: F401  (the released names of modules)
