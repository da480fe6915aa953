"""The stages that a recipe calls in order. See recipes/dsl.py and recipes/semi.py."""

from hf_dual.stages.controls import train_controls
from hf_dual.stages.forecast import forecast
from hf_dual.stages.initial import initial_pair
from hf_dual.stages.pacing import pace
from hf_dual.stages.results import finish, save_stage, tune
from hf_dual.stages.seeds import command
from hf_dual.stages.starting import start
from hf_dual.stages.training import train_dual, train_semi, warm_start, with_language_models

__all__ = [
    "command",
    "finish",
    "forecast",
    "initial_pair",
    "pace",
    "save_stage",
    "start",
    "train_controls",
    "train_dual",
    "train_semi",
    "tune",
    "warm_start",
    "with_language_models",
]
