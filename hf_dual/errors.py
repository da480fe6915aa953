"""hf_dual's errors. The commands show the first two as one message, without a traceback."""

import re
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """A file, a setting or an argument is wrong; the message names the cause and the remedy."""


class NonFiniteLossError(FloatingPointError):
    """Training met NaN or infinity and stopped before any checkpoint could take it in."""


class AbandonedError(Exception):
    """Work was dropped half-way because a signal asked the program to stop."""


def without_flags(error: InputError, remedy: str) -> InputError:
    """For where the flags that its own remedy names cannot be given."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", str(error))
    kept = [sentence for number, sentence in enumerate(sentences) if not (number and re.search(r" --[a-z]", sentence))]
    return InputError(" ".join([*kept, remedy])) if kept != sentences else error


def mistyped(path: Path, fault: str) -> InputError:
    """For a name that the Hub lacks too, and that was more likely meant as a path in a folder which exists."""
    close = get_close_matches(path.name, [entry.name for entry in path.parent.iterdir()], n=1)
    remedy = (
        f"Did you mean {path.with_name(close[0])}?"
        if close
        else "Check the name and the revision; a private one needs a token."
    )
    return InputError(f"{path}: {fault}, and the Hub did not give it either. {remedy}")


def first_line(error: BaseException) -> str:
    """Of another library's message, as a sentence. The Hub's client puts the server's own reason on a later line."""
    line = str(error).strip().partition("\n")[0].strip() or type(error).__name__
    for link in (error, error.__cause__):
        reason = " ".join((getattr(link, "server_message", None) or "").split())
        if reason not in line:
            line = f"{line.rstrip('.:')}: {reason}"
    return line.rstrip(".") + "."
