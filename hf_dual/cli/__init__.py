"""The `hf-dual` command."""

import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

from hf_dual.cli.flags import PROGRAMS, main_parser
from hf_dual.settings.help import help_text
from hf_dual.speed import fast_paths, gc_disabled


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # the help has Greek letters
        sys.stdout.reconfigure(encoding="utf-8")
    words = sys.argv[1:] if argv is None else argv
    arguments = None if words and words[0] in PROGRAMS else main_parser().parse_args(words)
    if not arguments and {"-h", "--help"} & set(words):
        print(help_text(words[0]), end="")
        sys.exit(0)
    with gc_disabled():
        module = import_module(f"hf_dual.cli.{arguments.command}" if arguments else PROGRAMS[words[0]][0])
        from hf_dual.console import command

        if argv is None:  # the process is ours, and no collection, not even the last, need go through the libraries
            gc.freeze()
    with fast_paths(not getattr(arguments, "no_fast_paths", False)):
        command(lambda _: module.run(arguments) if arguments else module.main(words[1:]))()
