"""The `hf-dual` command."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module

from hf_dual import __version__, settings
from hf_dual.cli.flags import COMMANDS, RECIPES, help_text, refuse_rivals
from hf_dual.errors import InputError
from hf_dual.plan.help import answer_help
from hf_dual.runtime.speed import gc_disabled
from hf_dual.runtime.terminal import write_utf8


def main(argv: Sequence[str] | None = None) -> None:
    write_utf8()
    name, *words = (sys.argv[1:] if argv is None else argv) or [""]
    if name in RECIPES:
        answer_help(name, words)
    elif name == "--version" or {name, *words} & {"-h", "--help", "--help_all"}:
        print(f"hf-dual {__version__}" if name == "--version" else help_text(name if name in COMMANDS else None))
        raise SystemExit(0)

    from hf_dual.runtime.console import command  # which --help need not wait for

    def run(_: object) -> None:
        if name in COMMANDS:
            given = settings.Parser(settings.settings_of(COMMANDS[name])).given(words)
            settings.check(flags := settings.take(COMMANDS[name], given))
            refuse_rivals(flags)
        elif name not in RECIPES:
            raise InputError(f"Give one of the commands {', '.join(RECIPES | COMMANDS)}. See --help.")
        with gc_disabled():
            module = import_module(f"hf_dual.recipes.{name}" if name in RECIPES else f"hf_dual.cli.{name}")
            if argv is None:  # the process is ours, and no collection, not even the last, need go through the libraries
                gc.freeze()
                atexit.register(gc.freeze)
        return module.main(words) if name in RECIPES else module.run(flags)

    command(run)()
