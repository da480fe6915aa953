"""Dual learning for machine translation. Importing it registers the "dual-translation" pipeline and the GRU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hf_dual.errors import InputError, NonFiniteLossError
from hf_dual.speed import gc_disabled

with gc_disabled():
    from hf_dual import aliases as _aliases  # noqa: F401
    from hf_dual.inference import pipeline as _pipeline  # noqa: F401
    from hf_dual.inference.online import DualLogitsProcessor
    from hf_dual.inference.reranker import DualReranker
    from hf_dual.models.pair import DualModel

if TYPE_CHECKING:
    from hf_dual.training.arguments import DualSemiArguments, DualTrainingArguments
    from hf_dual.training.semi import DualSemiTrainer, DualSeq2SeqTrainer

__version__ = "0.4.0"

__all__ = [
    "DualLogitsProcessor",
    "DualModel",
    "DualReranker",
    "DualSemiArguments",
    "DualSemiTrainer",
    "DualSeq2SeqTrainer",
    "DualTrainingArguments",
    "InputError",
    "NonFiniteLossError",
]


def __getattr__(name: str) -> Any:
    """Translating does not wait for the libraries of training."""
    if name not in __all__:
        raise AttributeError(f"module 'hf_dual' has no attribute {name!r}")
    return getattr(import_module(f"hf_dual.training.{'arguments' if name.endswith('Arguments') else 'semi'}"), name)
