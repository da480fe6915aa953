"""Progress bars, which go to standard error so that standard output holds results alone; and times in words."""

import sys
from datetime import timedelta
from typing import Any

from babel.dates import format_timedelta
from tqdm import tqdm


def progress_bar(description: str | None, **options: Any) -> tqdm:
    """A bar with the time left. It is hidden without a description, and where standard error is no terminal."""
    is_hidden = description is None or not sys.stderr.isatty()
    return tqdm(desc=description, disable=is_hidden, file=sys.stderr, dynamic_ncols=True, smoothing=0.02, **options)


def in_words(seconds: float) -> str:
    return format_timedelta(timedelta(seconds=max(1, seconds)), threshold=3, locale="en")
