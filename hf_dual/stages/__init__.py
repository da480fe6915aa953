"""The stages that a recipe calls in order. See recipes/dsl.py and recipes/semi.py."""

from hf_dual.console import command
from hf_dual.stages.fitting import initial_pair, train_dual, warm_start, with_language_models
from hf_dual.stages.forecast import forecast
from hf_dual.stages.monolingual import train_semi
from hf_dual.stages.results import finish, save_stage, tune
from hf_dual.stages.starting import start

__all__ = [
    "command",
    "finish",
    "forecast",
    "initial_pair",
    "save_stage",
    "start",
    "train_dual",
    "train_semi",
    "tune",
    "warm_start",
    "with_language_models",
]
