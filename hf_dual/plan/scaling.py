"""How large a run is, as smooth functions of its text and of the compute that it may spend.

Text is counted in tokens. So is compute: one unit is a token's training in a model of the tiny preset's width.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hf_dual.plan.presets import TINY_WIDTH, WIDEST, Preset, clamp, preset_of_width

BYTES_PER_TOKEN = 9  # of both sides of a sentence pair, for an estimate before there is a tokenizer

_MOST_ON_A_CPU = 22e6  # about 75 minutes of two cores
_MOST_ON_A_GPU = 5e10  # two billion tokens at the width of the base preset
_GPU_EPOCHS = 2.5  # times those of a CPU
_GPU_BATCH = 2  # likewise, since the step of a small model takes a GPU no longer with more tokens
_COST_EXPONENT = 2.3  # of the width, with the layers that go with it
_WIDER_FROM = 22e6  # units of compute. Of any further ones, a larger model and more steps get the same factor
_AFFORDABLE_VOCABULARY = 16_000  # at any width, for a text that is large enough to want it
_FILLED_BY = 150_000  # tokens of text, from which a wider model has something to learn


def along(value: float, points: Mapping[float, float]) -> float:
    """On straight lines between the points over a logarithmic axis, and level beyond them."""
    return float(np.interp(math.log(max(value, 1e-9)), np.log([*points]), [*points.values()]))


def cost(width: float) -> float:
    """The compute of one token."""
    return (width / TINY_WIDTH) ** _COST_EXPONENT


def useful_width(text: float) -> float:
    """Beyond this, a model would only learn so much text by heart."""
    return clamp(TINY_WIDTH * (text / _FILLED_BY) ** 0.3, TINY_WIDTH, WIDEST)


@dataclass(frozen=True)
class Scale:
    """`usual` are the tokens that the stages would train on with nothing but the `text` to go by."""

    text: float
    usual: float
    budget: float
    is_on_gpu: bool

    @cached_property
    def compute(self) -> float:
        if self.is_on_gpu:
            return self.budget * min(_GPU_EPOCHS * self.usual * cost(useful_width(self.text)), _MOST_ON_A_GPU)
        return self.budget * min(self.usual, _MOST_ON_A_CPU)

    @cached_property
    def width(self) -> float:
        affordable = TINY_WIDTH * (self.compute / _WIDER_FROM) ** (0.5 / _COST_EXPONENT)
        return clamp(affordable, TINY_WIDTH, useful_width(self.text))

    @property
    def length(self) -> float:
        """The factor of every stage's usual epochs."""
        return self.compute / cost(self.width) / self.usual

    @property
    def preset(self) -> Preset:
        """A longer training is held back more by the noise of its gradients, and less by the number of its steps."""
        batch = 1500 * max(1, self.length * self.usual / 5e6) ** 0.4
        batch *= _GPU_BATCH if self.is_on_gpu else 1
        preset = preset_of_width(self.width)
        vocabulary = max(preset.max_vocab_size, _AFFORDABLE_VOCABULARY)
        return replace(preset, max_tokens_per_batch=int(round(batch, -1)), max_vocab_size=vocabulary)
