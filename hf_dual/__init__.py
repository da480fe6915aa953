"""Dual learning for machine translation. Importing it registers the "dual-translation" pipeline and the GRU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hf_dual.errors import InputError, NonFiniteLossError
from hf_dual.garbage import no_garbage_collection

with no_garbage_collection():
    from hf_dual.inference import pipeline as _pipeline  # noqa: F401
    from hf_dual.inference.online import DualLogitsProcessor
    from hf_dual.inference.reranker import DualReranker
    from hf_dual.models.pair import DualModel

if TYPE_CHECKING:
    from hf_dual.training.arguments import DualTrainingArguments
    from hf_dual.training.dual import DualSeq2SeqTrainer

__version__ = "0.3.0"

__all__ = [
    "DualLogitsProcessor",
    "DualModel",
    "DualReranker",
    "DualSeq2SeqTrainer",
    "DualTrainingArguments",
    "InputError",
    "NonFiniteLossError",
]

_ON_DEMAND = {"DualSeq2SeqTrainer": "hf_dual.training.dual", "DualTrainingArguments": "hf_dual.training.arguments"}


def __getattr__(name: str) -> Any:
    """Translating does not wait for the libraries of training."""
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'hf_dual' has no attribute {name!r}")
    return getattr(import_module(_ON_DEMAND[name]), name)
