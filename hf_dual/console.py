"""How a command behaves on a terminal: notes on standard error, and one message for a user's mistake."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from io import TextIOWrapper

import transformers
from tqdm import tqdm

from hf_dual.errors import InputError, NonFiniteLossError
from hf_dual.processes import is_main_process

Main = Callable[[Sequence[str] | None], None]


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if is_main_process():
            tqdm.write(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), sys.stderr)


def command(main: Main) -> Callable[..., None]:
    """Makes `main(argv)` a command that shows its notes and exits without a traceback on bad input."""

    @wraps(main)
    def run(argv: Sequence[str] | None = None) -> None:
        logger, notes = logging.getLogger("hf_dual"), _Notes()
        level, handlers = logger.level, logger.handlers
        logger.handlers = [notes]
        logger.setLevel(logging.INFO)
        transformers.logging.disable_progress_bar()  # it would draw one for each folder loaded or saved
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        try:
            main(argv)
        except BrokenPipeError:  # the reader, such as `head`, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)
        except (InputError, NonFiniteLossError, OSError) as error:
            tqdm.write(f"error: {error}", sys.stderr)
            sys.exit(1)
        except KeyboardInterrupt:
            tqdm.write("interrupted", sys.stderr)
            sys.exit(130)
        finally:
            logger.handlers = handlers
            logger.setLevel(level)

    return run
