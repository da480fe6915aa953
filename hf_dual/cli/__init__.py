"""The `hf-dual` command."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from hf_dual import __version__
from hf_dual.cli import data, evaluate, push, score, translate, tune
from hf_dual.console import command
from hf_dual.speed import fast_paths

_RECIPES = {"dsl": "Train a pair with dual supervised learning.", "semi": "Improve a pair with monolingual text."}
_COMMANDS = {"translate": translate, "score": score, "evaluate": evaluate, "tune": tune, "push": push, "data": data}


@command
def main(argv: Sequence[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    if argv and argv[0] in _RECIPES:
        import_module(f"hf_dual.recipes.{argv[0]}").main(argv[1:])
        return
    parser = argparse.ArgumentParser(prog="hf-dual", description="Dual learning for machine translation.")
    parser.add_argument("--version", action="version", version=f"hf-dual {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, description in _RECIPES.items():
        commands.add_parser(name, help=description)
    for name, module in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        )
    arguments = parser.parse_args(argv)
    with fast_paths(not getattr(arguments, "no_fast_paths", False)):
        _COMMANDS[arguments.command].run(arguments)
