"""The `hf-dual` command."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from hf_dual import __version__
from hf_dual.cli import data, evaluate, export, push, score, translate, tune
from hf_dual.console import command
from hf_dual.speed import fast_paths

# These have parsers of their own, and are slow to import.
_PROGRAMS = {
    "dsl": ("hf_dual.recipes.dsl", "Train a pair with dual supervised learning."),
    "semi": ("hf_dual.recipes.semi", "Improve a pair with monolingual text."),
    "assemble": ("hf_dual.cli.assemble", "Make a pair from existing models, with no data and no training."),
}
_COMMANDS = {
    module.__name__.rpartition(".")[2]: module for module in (translate, score, evaluate, tune, export, push, data)
}


@command
def main(argv: Sequence[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    if argv and argv[0] in _PROGRAMS:
        import_module(_PROGRAMS[argv[0]][0]).main(argv[1:])
        return
    parser = argparse.ArgumentParser(prog="hf-dual", description="Dual learning for machine translation.")
    parser.add_argument("--version", action="version", version=f"hf-dual {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (_, description) in _PROGRAMS.items():
        commands.add_parser(name, help=description)
    for name, module in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        )
    arguments = parser.parse_args(argv)
    with fast_paths(not getattr(arguments, "no_fast_paths", False)):
        _COMMANDS[arguments.command].run(arguments)
