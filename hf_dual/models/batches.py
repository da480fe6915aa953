"""What goes into a model and what comes out: examples, padded batches and log-probabilities."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

Batch = dict[str, Tensor]
IGNORED = -100  # the label of padding, as everywhere in transformers


class PairExample(NamedTuple):
    """A sentence pair's token ids for each model. For a language model there may be its score instead, or nothing."""

    xy_source: list[int]
    xy_target: list[int]
    yx_source: list[int]
    yx_target: list[int]
    x: list[int] | float | None = None
    y: list[int] | float | None = None


class LogProbs(NamedTuple):
    """The first two have one value for each sentence, in nats. The others are asked for by `output_NAME=True`."""

    log_p: Tensor  # summed over the tokens through EOS
    smoothing_term: Tensor  # likewise, each position's mean log-probability over the vocabulary
    attention: Tensor | None = None  # (sentences, heads, target, source): see `head_attention`
    token_log_p: Tensor | None = None  # (sentences, target), with 0 at padding
    logits: Tensor | None = None  # (sentences, target, vocabulary)
    hidden_states: tuple[Tensor, ...] | None = None  # the decoder's, by layer: (sentences, target, width)
    encoder_hidden_states: tuple[Tensor, ...] | None = None  # these come with them
    distribution: Tensor | None = None  # (sentences, target, scored tokens), as log-probabilities


def pad(sequences: Sequence[list[int]], value: int) -> Tensor:
    lengths = np.fromiter(map(len, sequences), np.int64)
    padded = np.full((len(lengths), lengths.max()), value, np.int64)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = np.fromiter(chain.from_iterable(sequences), np.int64)
    return torch.from_numpy(padded)
