"""The equations, as functions of whole-sentence log-probabilities in nats. Each gives one value for each sentence.

In the dual game (He et al., NIPS 2016) s is a monolingual sentence and m a translation of it, and tensors have the
shape (sentences, K translations).
"""

from typing import TypeVar

import torch
from torch import Tensor

Nats = TypeVar("Nats", Tensor, float)


def smoothed_nll(log_p: Tensor, smoothing_term: Tensor, smoothing: float) -> Tensor:
    """−(1 − ε)·log P − ε·Σ_t mean_v log P(v at t): label smoothing (Szegedy et al. 2016), summed over a sentence."""
    return -(1 - smoothing) * log_p - smoothing * smoothing_term if smoothing else -log_p


def duality_gap(log_p_x: Nats, log_p_y_given_x: Nats, log_p_y: Nats, log_p_x_given_y: Nats) -> Nats:
    """gap = log P̂(x) + log P(y|x) − log P̂(y) − log P(x|y), which Bayes' rule wants to be 0 (Xia et al., ICML 2017)."""
    return log_p_x + log_p_y_given_x - log_p_y - log_p_x_given_y


def missed_copies(attention: Tensor, source_ids: Tensor, labels: Tensor) -> Tensor:
    """−Σ log P(attention lies on the same token in the source), over the target's tokens that the source has too.

    The attention is one head's, as (sentences, target, source). A model whose head has learnt that can copy any token.
    """
    is_same = labels[:, :, None] == source_ids[:, None]
    return -(((attention * is_same).sum(dim=2) + 1e-4).log() * is_same.any(dim=2)).sum(dim=1)


def inconsistency(first: Tensor, second: Tensor, is_real: Tensor) -> Tensor:
    """Σ_t (KL(P₁‖P₂) + KL(P₂‖P₁)) / 2, of two passes' log-probabilities as (sentences, target, vocabulary)."""
    return ((first.exp() - second.exp()) * (first - second)).sum(dim=2).where(is_real, 0).sum(dim=1) / 2


def dual_cross_entropy(log_p_y_given_x: float, y_tokens: int, log_p_x_given_y: float, x_tokens: int) -> float:
    """|H(y|x) − H(x|y)| + (H(y|x) + H(x|y)) / 2, with each H in nats per token (Junczys-Dowmunt, WMT 2018).

    It is low for a pair that both directions find probable, and equally so.
    """
    forward, backward = -log_p_y_given_x / y_tokens, -log_p_x_given_y / x_tokens
    return abs(forward - backward) + (forward + backward) / 2


def per_token(log_p_m: Tensor, log_p_s_given_m: Tensor, m_tokens: Tensor, s_tokens: Tensor) -> tuple[Tensor, Tensor]:
    """The game's two rewards in nats per token. As a sum, log P̂(m) would always be best for the shortest m.

    An m of less than half the length of s has its LM reward, which is negative, scaled up by how much it falls short.
    """
    brevity = (s_tokens / (2 * m_tokens)).clamp(min=1)
    return brevity * log_p_m / m_tokens, log_p_s_given_m / s_tokens


def reward(lm_reward: Tensor, reconstruction_reward: Tensor, a: float) -> Tensor:
    """r = a·log P̂(m) + (1 − a)·log P(s|m)"""
    return a * lm_reward + (1 - a) * reconstruction_reward


def advantage(rewards: Tensor) -> Tensor:
    """Each reward less the mean of the sentence's other K − 1, or with K = 1 less that of the other sentences'.

    The baseline does not depend on the translation that it is taken from, so the gradient stays unbiased.
    """
    if rewards.numel() == 1:
        return torch.zeros_like(rewards)
    if rewards.shape[1] == 1:
        return (rewards - rewards.mean()) * len(rewards) / (len(rewards) - 1)
    return (rewards[:, :, None] - rewards[:, None, :]).sum(dim=2) / (rewards.shape[1] - 1)
