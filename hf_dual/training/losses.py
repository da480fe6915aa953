"""The losses, as functions of whole-sentence log-probabilities. Each gives one value for each sentence."""

from torch import Tensor

from hf_dual.models.equations import duality_gap


def smoothed_nll(log_p: Tensor, mean_log_p: Tensor, smoothing: float) -> Tensor:
    """−(1 − ε)·log P − ε·Σ_t mean_v log P(v at t): label smoothing (Szegedy et al. 2016), summed over a sentence."""
    return -(1 - smoothing) * log_p - smoothing * mean_log_p if smoothing else -log_p


def duality_penalty(
    log_p_x: Tensor,
    log_p_y_given_x: Tensor,
    log_p_y: Tensor,
    log_p_x_given_y: Tensor,
    lambda_xy: float,
    lambda_yx: float,
) -> Tensor:
    """λ_xy·gap² + λ_yx·gap², the part that dual supervised learning (Xia et al., ICML 2017) adds to the likelihoods:

        loss_xy = −log P(y|x) + λ_xy · gap²      moves only the x→y model
        loss_yx = −log P(x|y) + λ_yx · gap²      moves only the y→x model

    Each term holds the other direction constant, so one backward pass through the sum serves both losses.
    """
    gap_xy = duality_gap(log_p_x, log_p_y_given_x, log_p_y, log_p_x_given_y.detach())
    gap_yx = duality_gap(log_p_x, log_p_y_given_x.detach(), log_p_y, log_p_x_given_y)
    return lambda_xy * gap_xy**2 + lambda_yx * gap_yx**2
