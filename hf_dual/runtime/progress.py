"""Progress bars, which go to standard error so that standard output holds results alone."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(description: str | None, **options: Any) -> tqdm:
    """A bar with the time left; hidden without a description, and redrawn seldom when it goes to a log file."""
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(
        desc=description,
        disable=description is None,
        file=sys.stderr,
        dynamic_ncols=True,
        mininterval=interval,
        maxinterval=2 * interval,
        smoothing=0.02,
        **options,
    )
