"""The identity that training, inference and evaluation all refer to."""

from typing import TypeVar

from torch import Tensor

Nats = TypeVar("Nats", Tensor, float)


def duality_gap(log_p_x: Nats, log_p_y_given_x: Nats, log_p_y: Nats, log_p_x_given_y: Nats) -> Nats:
    """gap = log P̂(x) + log P(y|x) − log P̂(y) − log P(x|y), which Bayes' rule wants to be 0 (Xia et al., ICML 2017)."""
    return log_p_x + log_p_y_given_x - log_p_y - log_p_x_given_y
