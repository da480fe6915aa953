"""Dual learning for machine translation. Importing it registers the "dual-translation" pipeline and the GRU."""

from hf_dual.errors import InputError, NonFiniteLossError
from hf_dual.inference import pipeline as _pipeline  # noqa: F401
from hf_dual.inference.reranker import DualReranker
from hf_dual.models.pair import DualModel
from hf_dual.training.arguments import DualTrainingArguments
from hf_dual.training.dual import DualSeq2SeqTrainer

__version__ = "0.1.0"

__all__ = [
    "DualModel",
    "DualReranker",
    "DualSeq2SeqTrainer",
    "DualTrainingArguments",
    "InputError",
    "NonFiniteLossError",
]
