"""The dual game's rewards and baseline (He et al., NIPS 2016). s is a monolingual sentence and m a translation of it.

Tensors are (sentences, K translations).
"""

import torch
from torch import Tensor


def per_token(log_p_m: Tensor, log_p_s_given_m: Tensor, m_tokens: Tensor, s_tokens: Tensor) -> tuple[Tensor, Tensor]:
    """The two rewards in nats per token. As a sum, log P̂(m) would always be best for the shortest m.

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
