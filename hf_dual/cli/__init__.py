"""The `hf-dual` command."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module

from hf_dual.flags.commands import PROGRAMS, main_parser
from hf_dual.flags.reading import answer_help
from hf_dual.runtime.speed import fast_paths, gc_disabled
from hf_dual.runtime.terminal import write_utf8


def main(argv: Sequence[str] | None = None) -> None:
    write_utf8()
    words = sys.argv[1:] if argv is None else argv
    arguments = None if words and words[0] in PROGRAMS else main_parser().parse_args(words)
    if not arguments:
        answer_help(words[0], words[1:])
    from hf_dual.runtime.console import command  # which --help need not wait for

    def run(_: object) -> None:
        with gc_disabled():
            module = import_module(f"hf_dual.cli.{arguments.command}" if arguments else PROGRAMS[words[0]][0])
            if argv is None:  # the process is ours, and no collection, not even the last, need go through the libraries
                gc.freeze()
                atexit.register(gc.freeze)
        return module.run(arguments) if arguments else module.main(words[1:])

    with fast_paths(not getattr(arguments, "no_fast_paths", False)):
        command(run)()
