"""Names that a release has promised, and that go on working beside today's."""

import sys
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from hf_dual import losses

ARGUMENTS = {
    "teacher_decay": "ema_decay",
    "middle": "back_translation",
    "middle_beams": "back_translation_beams",
    "num_middles": "num_samples",
    "sentences_per_round": "generation_batch_size",
}

sys.modules |= {f"hf_dual.{name}": losses for name in ("models.equations", "training.losses", "training.rewards")}


def renamed(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Under today's names. Of both names the released one counts, since `dataclasses.replace` adds the other."""
    return {ARGUMENTS.get(name, name): arguments[name] for name in sorted(arguments, key=ARGUMENTS.__contains__)}


def alias(name: str) -> property:
    """Another name for the attribute `name`."""
    return property(lambda self: getattr(self, name), lambda self, value: setattr(self, name, value))


def with_released_arguments(cls: Any) -> Any:
    """Lets a dataclass take and show `ARGUMENTS` under their released names too, also as flags."""
    init = cls.__init__
    cls.__init__ = wraps(init)(lambda self, *args, **kwargs: init(self, *args, **renamed(kwargs)))
    for old, new in ARGUMENTS.items():
        setattr(cls, old, alias(new))
        field = cls.__dataclass_fields__[new]
        field.metadata = {**field.metadata, "aliases": sorted({f"--{old}", f"--{old.replace('_', '-')}"})}
    return cls


def honours_sentence_terms(compute_loss: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a subclass define its loss as `sentence_terms(model, inputs)`, a dict of each sentence's values."""

    @wraps(compute_loss)
    def dispatch(
        self: Any, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        if self._in_sentence_terms or type(self).sentence_terms is sentence_terms:
            return compute_loss(self, model, inputs, return_outputs, num_items_in_batch)
        terms = self.sentence_terms(model, inputs)
        loss = self.mean_loss(terms, num_items_in_batch)
        return (loss, terms) if return_outputs else loss

    return dispatch


def sentence_terms(self: Any, model: Any, inputs: Any) -> dict[str, Any]:
    """What such a subclass gets from `super()`: the outputs of `compute_loss`."""
    self._in_sentence_terms = True
    try:
        return dict(self.compute_loss(model, inputs, return_outputs=True)[1])
    finally:
        self._in_sentence_terms = False
