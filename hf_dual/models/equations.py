"""The quantities that compare the two directions of a pair."""

from typing import TypeVar

from torch import Tensor

Nats = TypeVar("Nats", Tensor, float)


def duality_gap(log_p_x: Nats, log_p_y_given_x: Nats, log_p_y: Nats, log_p_x_given_y: Nats) -> Nats:
    """gap = log P̂(x) + log P(y|x) − log P̂(y) − log P(x|y), which Bayes' rule wants to be 0 (Xia et al., ICML 2017)."""
    return log_p_x + log_p_y_given_x - log_p_y - log_p_x_given_y


def dual_cross_entropy(log_p_y_given_x: float, y_tokens: int, log_p_x_given_y: float, x_tokens: int) -> float:
    """|H(y|x) − H(x|y)| + (H(y|x) + H(x|y)) / 2, with each H in nats per token (Junczys-Dowmunt, WMT 2018).

    It is low for a pair that both directions find probable, and equally so.
    """
    forward, backward = -log_p_y_given_x / y_tokens, -log_p_x_given_y / x_tokens
    return abs(forward - backward) + (forward + backward) / 2
