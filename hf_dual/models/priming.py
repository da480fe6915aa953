"""Starting weights from which a new Marian learns to align words much sooner than from transformers' own."""

from collections.abc import Sequence
from itertools import chain

import torch

from hf_dual.models.direction import Direction

_EMBEDDING = 0.6  # of the usual size. Larger ones drown the positions, which attention needs to find a word's place
_OUTPUT_GAIN = 2.8  # so that such small embeddings can still give sharp probabilities
_BRANCH = 0.1  # each layer starts out close to doing nothing


@torch.no_grad()
def prime(direction: Direction, targets: Sequence[str]) -> None:
    """Its output bias, which never trains, becomes the log-frequency of each token in the `targets`.

    That also tells it its language, which the matrices of tied directions cannot.
    """
    model = direction.model
    model.get_input_embeddings().weight.mul_(_EMBEDDING)
    model.model.decoder.layers[-1].final_layer_norm.weight.mul_(_OUTPUT_GAIN)
    for name, weight in model.named_parameters():
        if name.endswith(("out_proj.weight", "fc2.weight")):
            weight.mul_(_BRANCH)
    tokens = torch.tensor([*chain.from_iterable(direction.encode_targets(targets))], dtype=torch.long)
    counts = tokens.bincount(minlength=model.config.vocab_size) + 1.0
    model.final_logits_bias[0] += (counts / counts.mean()).log()
