"""The flags of the recipes, as dataclasses. Nothing here imports torch, so that `--help` is answered at once."""

from dataclasses import field
from typing import Any


def flag(default: Any, help_text: str, **options: Any) -> Any:
    """A field of a dataclass, with what `HfArgumentParser` needs to make it a flag."""
    return field(default=default, metadata={"help": help_text, **options})
