"""Alignment by agreement (Liang et al., NAACL 2006).

Each direction has a small word model, in which every word is written by one word of the other sentence, or by none.
The two are trained together by EM, and a link between two words counts only as far as both models believe in it.
So neither can use a rare word to explain whatever is left over, as a model that is trained alone does.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hf_dual.data.batching import token_batches
from hf_dual.data.words import Words
from hf_dual.phrases.aligned import Link

_STEM = 5  # letters; the forms of a word share their counts, which a small corpus needs
_ROUNDS = 4  # of EM without word order (IBM model 1), and then as many with it (an HMM)
_UNLINKED = 0.15  # the prior chance that a word translates none
_BELIEF = 0.45  # the least mean of the two posteriors that makes a link


@torch.enable_grad()
def align(pairs: Sequence[tuple[Words, Words]]) -> list[list[Link]]:
    """The links of each pair, learnt from these pairs alone. No side may be empty."""
    if not pairs:
        return []
    stems = {"": 0}  # padding
    ids = [[[stems.setdefault(w.lstrip().lower()[:_STEM], len(stems)) for w in side] for side in p] for p in pairs]
    groups = token_batches([max(map(len, pair)) for pair in ids], 8000)
    batches = [
        [pad_sequence([torch.tensor(ids[row][side]) for row in rows], batch_first=True) for side in (0, 1)]
        for rows in groups
    ]
    # One entry for each two stems that meet in some pair, and for each batch a grid of its entries.
    entries = torch.cat([_grid(x, y, len(stems)).unique() for x, y in batches]).unique()
    grids = [torch.searchsorted(entries, _grid(x, y, len(stems)), out_int32=True) for x, y in batches]
    x_stems, y_stems = entries // len(stems), entries % len(stems)
    x_prior, y_prior = (_frequencies([batch[side] for batch in batches]) for side in (0, 1))
    counts = (is_real := (x_stems > 0) & (y_stems > 0)).double()
    believed: dict[int, Tensor] = {}  # the links of each batch

    for ordered in [False] * _ROUNDS + [True] * _ROUNDS:
        smoothed = is_real * (counts + 0.5 * (x_stems == y_stems) + 1e-4)  # names and numbers tend to stay the same
        y_given_x, x_given_y = (smoothed / (own.bincount(smoothed) + 0.5)[own] for own in (x_stems, y_stems))
        counts = torch.zeros_like(counts)
        for number, ((x, y), grid) in enumerate(zip(batches, grids, strict=True)):
            there = _posteriors(y_given_x[grid], y_prior[y], x > 0, ordered)
            back = _posteriors(x_given_y[grid].mT, x_prior[x], y > 0, ordered).mT
            counts.index_add_(0, grid.flatten(), (there * back if ordered else (there * back).sqrt()).flatten())
            believed[number] = (there + back) / 2 > _BELIEF
    links: list[list[Link]] = [[] for _ in pairs]
    for number, rows in enumerate(groups):
        for row, i, j in believed[number].nonzero().tolist():
            links[rows[row]].append((i, j))
    return links


def _grid(x: Tensor, y: Tensor, stems: int) -> Tensor:
    return x[:, :, None] * stems + y[:, None]


def _frequencies(batches: list[Tensor]) -> Tensor:
    """Of each stem. Padding gets one too, so that its position has no probability of 0."""
    counts = torch.cat([batch[batch > 0] for batch in batches]).bincount().double().clamp(min=1)
    return counts / counts.sum()


def _posteriors(translation: Tensor, prior: Tensor, is_word: Tensor, ordered: bool) -> Tensor:
    """For each (pair, given word, written word), the chance that the one wrote the other.

    That is the likelihood's derivative by the log of their `translation` probability, so autograd does the backward
    half of the forward-backward algorithm. If `ordered`, the next word most likely comes from the next position.
    """
    translation, positions = translation.requires_grad_(), torch.arange(is_word.shape[1], dtype=torch.float64)
    jumps = torch.exp(-0.9 * ordered * (positions - torch.arange(-1, len(positions))[:, None] - 1).abs()) + 0.02
    first, later = jumps[0] * is_word, jumps[1:]
    place, totals = first / first.sum(dim=1, keepdim=True), is_word.double() @ later.T
    likelihoods: list[Tensor] = []
    for written, unlinked in zip(translation.unbind(2), prior.unbind(1), strict=True):
        reached = (place / totals) @ later if likelihoods else place
        place = (1 - _UNLINKED) * reached * written + _UNLINKED * place * unlinked[:, None]
        likelihoods.append(place.sum(dim=1, keepdim=True))
        place = place / likelihoods[-1]
    return torch.autograd.grad(torch.cat(likelihoods).log().sum(), translation)[0] * translation.detach()
