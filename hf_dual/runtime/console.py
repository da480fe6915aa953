"""How a command behaves on a terminal: notes on standard error, and one message for a user's mistake."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from types import ModuleType

from tqdm import tqdm
from wrapt import register_post_import_hook

from hf_dual.errors import InputError, NonFiniteLossError, first_line
from hf_dual.runtime.terminal import tidying_on_sigterm, write_utf8

Main = Callable[[Sequence[str] | None], None]


class _Notes(logging.Handler):
    """A warning is shown once, though its file is read many times."""

    def __init__(self) -> None:
        super().__init__()
        self.warnings: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if _is_main_process() and (message := record.getMessage()) not in self.warnings:
            if is_warning := record.levelno >= logging.WARNING:
                self.warnings.add(message)
            tqdm.write("warning: " * is_warning + message, sys.stderr)


def _is_main_process() -> bool:
    """Nothing here imports torch or transformers, which an export does without."""
    processes = sys.modules.get("hf_dual.runtime.processes")
    return processes is None or processes.is_main_process()


def _without_bars(transformers: ModuleType) -> None:
    transformers.logging.disable_progress_bar()  # it would draw one for each folder loaded or saved


def _explanation(error: Exception) -> str:
    if isinstance(error, InputError | NonFiniteLossError | OSError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return f"This needs the module {error.name}, which is not installed. Install hf-dual with its dependencies."
    if isinstance(error, RecursionError):
        return "The input is nested hundreds of levels deep. Flatten it."
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return (
            f"Out of memory: {first_line(error).partition('. ')[0].rstrip('.')}. Lower --batch_size, or in a recipe "
            "--max_tokens_per_batch and --per_device_eval_batch_size; the run then goes on where it stopped."
        )
    return f"unexpected {type(error).__name__}: {first_line(error)} Set HF_DUAL_DEBUG=1 to see its traceback."


def command(main: Main) -> Callable[..., None]:
    """The function, with its notes shown, and with one message for any error unless HF_DUAL_DEBUG=1 is set."""

    @wraps(main)
    def run(argv: Sequence[str] | None = None) -> None:
        logger, notes = logging.getLogger("hf_dual"), _Notes()
        level, handlers = logger.level, logger.handlers
        logger.handlers = [notes]
        logger.setLevel(logging.INFO)
        register_post_import_hook(_without_bars, "transformers")
        write_utf8()
        try:
            with tidying_on_sigterm():
                main(argv)
        except BrokenPipeError:  # the reader, such as `head`, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)
        except Exception as error:
            if os.environ.get("HF_DUAL_DEBUG", "0") not in ("", "0"):
                raise
            tqdm.write(f"error: {_explanation(error)}", sys.stderr)
            sys.exit(1)
        except KeyboardInterrupt:
            tqdm.write("interrupted", sys.stderr)
            sys.exit(130)
        finally:
            logger.handlers = handlers
            logger.setLevel(level)

    return run
