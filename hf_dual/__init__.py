"""Dual learning for machine translation. Importing it registers the "dual-translation" pipeline and the GRU."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

from hf_dual.errors import InputError, NonFiniteLossError
from hf_dual.runtime.speed import gc_disabled

if TYPE_CHECKING:
    from hf_dual.check.checker import DualChecker
    from hf_dual.decoding.online import DualLogitsProcessor
    from hf_dual.decoding.reranker import DualReranker
    from hf_dual.documents.translation import translate_document
    from hf_dual.dual_model.model import DualModel
    from hf_dual.training.arguments import DualSemiArguments, DualTrainingArguments
    from hf_dual.training.augmentations import Noised
    from hf_dual.training.semi import DualSemiTrainer, DualSeq2SeqTrainer
    from hf_dual.training.terms import LossTerm

__version__ = "0.6.0"

# Idle threads of torch would spin for milliseconds, on cores that other programs need. It reads this as it is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
# In bf16 on a CPU, oneDNN and torch each keep a kernel for the last 1,024 shapes. Ours seldom come again, and those
# kernels split the heap so that a training takes gigabytes more.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")

__all__ = [
    "DualChecker",
    "DualLogitsProcessor",
    "DualModel",
    "DualReranker",
    "DualSemiArguments",
    "DualSemiTrainer",
    "DualSeq2SeqTrainer",
    "DualTrainingArguments",
    "InputError",
    "LossTerm",
    "Noised",
    "NonFiniteLossError",
    "translate_document",
]

_HOMES = {
    "DualChecker": "check.checker",
    "DualLogitsProcessor": "decoding.online",
    "DualModel": "dual_model.model",
    "DualReranker": "decoding.reranker",
    "LossTerm": "training.terms",
    "Noised": "training.augmentations",
    "translate_document": "documents.translation",
    **dict.fromkeys(("DualSemiArguments", "DualTrainingArguments"), "training.arguments"),
    **dict.fromkeys(("DualSemiTrainer", "DualSeq2SeqTrainer"), "training.semi"),
}


def __getattr__(name: str) -> Any:
    """torch takes seconds to import, so nothing is imported before it is used."""
    if name not in _HOMES:
        raise AttributeError(f"module 'hf_dual' has no attribute {name!r}")
    return getattr(_load(_HOMES[name]), name)


def _load(module: str) -> Any:
    with gc_disabled():
        return import_module(f"hf_dual.{module}")


# Each runs as soon as that part of transformers has been imported, which may be at once.
register_post_import_hook(lambda _: (_load("models.config"), _load("models.gru")), "transformers")
register_post_import_hook(lambda _: _load("serve.pipeline"), "transformers.pipelines")
