"""Scoring many sentences with a causal LM while paying once for each prefix that they share.

Sorted sentences are packed into trees. Each tree is one row of a batch, in which a node attends to its ancestors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from transformers import GPT2LMHeadModel, PreTrainedModel

from hf_dual.models.backbones import is_dispatched

_TREE_NODES = 64  # attention within a tree is quadratic


@dataclass
class Tree:
    """Node 0 holds the start token. A sentence's path has the node that predicts each of its tokens."""

    tokens: list[int]
    depths: list[int] = field(default_factory=lambda: [0])
    sentences: list[tuple[int, ...]] = field(default_factory=list)
    paths: list[list[int]] = field(default_factory=list)


def is_known(model: PreTrainedModel) -> bool:
    """For a GPT-2, which honours a four-dimensional mask and position ids. Growing trees would keep a GPU waiting."""
    is_plain = type(model) is GPT2LMHeadModel and type(model.lm_head) is torch.nn.Linear and not is_dispatched(model)
    return is_plain and model.config._attn_implementation in ("sdpa", "eager") and model.device.type == "cpu"


def grow_trees(sentences: Sequence[tuple[int, ...]], start: int) -> Iterator[Tree]:
    tree = Tree([start])
    for sentence in sorted(sentences):
        shared = 0
        if tree.sentences:
            previous = tree.sentences[-1]
            while shared < min(len(sentence), len(previous)) - 1 and sentence[shared] == previous[shared]:
                shared += 1
            if len(tree.tokens) + len(sentence) - 1 - shared > _TREE_NODES:
                yield tree
                tree, shared = Tree([start]), 0
        first, new = len(tree.tokens), sentence[shared:-1]
        tree.paths.append([*(tree.paths[-1][: shared + 1] if shared else [0]), *range(first, first + len(new))])
        tree.sentences.append(sentence)
        tree.tokens += new
        tree.depths += range(shared + 1, len(sentence))
    if tree.sentences:
        yield tree


def score_trees(model: PreTrainedModel, trees: Sequence[Tree]) -> list[dict[tuple[int, ...], float]]:
    """For each tree, the log-probabilities of its sentences."""
    width, device = max(len(tree.tokens) for tree in trees), model.device
    paths = [(row, path) for row, tree in enumerate(trees) for path in tree.paths]

    def padded(rows: list[list[int]]) -> torch.Tensor:
        return torch.tensor([row + [0] * (width - len(row)) for row in rows], device=device)

    tokens, depths = padded([tree.tokens for tree in trees]), padded([tree.depths for tree in trees])
    # One entry for each token of each sentence: which sentence it is in, and which node of the batch predicts it.
    owners = torch.tensor([number for number, (_, path) in enumerate(paths) for _ in path])
    nodes = torch.tensor([row * width + node for row, path in paths for node in path], device=device)
    targets = torch.tensor([token for tree in trees for ids in tree.sentences for token in ids], device=device)

    # Nodes are in depth-first order, so j is an ancestor of i if all the nodes after j, up to i, are deeper than j.
    index = torch.arange(width, device=device)
    leaves_subtree = (depths[:, :, None] <= depths[:, None, :]) & (index[:, None] > index)
    sees = (leaves_subtree.cumsum(dim=1) == 0) & (index[:, None] >= index)
    mask = torch.zeros(sees.shape, dtype=model.dtype, device=device).masked_fill(~sees, torch.finfo(model.dtype).min)
    hidden = model.base_model(tokens, attention_mask=mask[:, None], position_ids=depths, use_cache=False)
    picked = model.lm_head(hidden.last_hidden_state.flatten(0, 1)).log_softmax(dim=1)[nodes, targets].cpu().double()
    sums = iter(torch.zeros(len(paths), dtype=torch.double).index_add(0, owners, picked).tolist())
    return [{sentence: next(sums) for sentence in tree.sentences} for tree in trees]
