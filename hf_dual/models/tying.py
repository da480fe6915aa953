"""Two directions that train one set of matrices, and keep their own biases and norms.

Each then learns from the text of both, and yet is saved as a whole model that needs no tag for its language.
"""

from torch import nn


def have_equal_matrices(first: nn.Module, second: nn.Module) -> bool:
    ours, theirs = _matrices(first), _matrices(second)
    return ours.keys() == theirs.keys() and all(ours[name].equal(theirs[name]) for name in ours)


def tie(first: nn.Module, second: nn.Module) -> None:
    """The second gets the very matrices of the first."""
    _assign(second, _matrices(first))


def untie(first: nn.Module, second: nn.Module) -> None:
    """The second gets copies of those that it trains together with the first."""
    copies = {
        weight: nn.Parameter(weight.detach().clone())
        for weight in set(_matrices(first).values()) & set(_matrices(second).values())
    }
    _assign(second, {name: copies[weight] for name, weight in _matrices(second).items() if weight in copies})


def _matrices(model: nn.Module) -> dict[str, nn.Parameter]:
    named = model.named_parameters(remove_duplicate=False)
    return {name: weight for name, weight in named if weight.requires_grad and weight.dim() > 1}


def _assign(model: nn.Module, weights: dict[str, nn.Parameter]) -> None:
    for name, weight in weights.items():
        owner, _, own_name = name.rpartition(".")
        setattr(model.get_submodule(owner), own_name, weight)
