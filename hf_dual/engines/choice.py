"""Choosing the engine of each model of a dual model. It is done once, and no caller asks again which one it has."""

import copy
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

from hf_dual.errors import InputError
from hf_dual.models.base import BaseDualModel
from hf_dual.settings import Size, check


@dataclass(frozen=True)
class EngineOptions:
    engine: Literal["auto", "transformers", "ctranslate2"] = "auto"
    compute_type: Literal["float32", "int8"] = "float32"
    batch_size: Size | None = None  # the most sentences in one batch; budgets of tokens apply besides

    def __post_init__(self) -> None:
        check(self, prefix="")
        if self.engine == "transformers" and self.compute_type != "float32":
            raise InputError(f"compute_type {self.compute_type} needs the ctranslate2 engine.")


def open_engines(model: BaseDualModel, options: Any = None, **settings: Any) -> BaseDualModel:
    """A view of the model as it is now, on the engines that `EngineOptions`, or their fields as `settings`, choose.

    A direction is converted when it is first used. A model that has its engines already, as an export does, is kept.
    """
    options = options or EngineOptions(**settings)
    if model.has_engines:
        return model
    from hf_dual.engines.conversion import best_engine  # which imports torch

    def on_engine(scorer: Any) -> Any:
        view = copy.copy(scorer)
        view.open_engine = cache(partial(best_engine, scorer, options))
        return view

    opened = BaseDualModel[Any, Any]()
    opened.config, opened.has_engines = model.config, True
    opened.xy, opened.yx, opened.lms = on_engine(model.xy), on_engine(model.yx), tuple(map(on_engine, model.lms))
    return opened
