"""A flag that may be given only once."""

from argparse import Action, ArgumentParser, Namespace
from typing import Any


class Once(Action):
    """For a flag that says which data is read: letting the last one win would drop the others without a word."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, flag: str | None = None) -> None:
        given = vars(namespace).setdefault("given_once", {})
        if given.setdefault(self.dest, value) != value:
            parser.error(f"--{self.dest} takes one value, but is given as {given[self.dest]} and again as {value}")
        setattr(namespace, self.dest, value)
