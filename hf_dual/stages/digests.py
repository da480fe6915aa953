"""Digests of a user's own code and models, by which a run notices that they have been edited since it started."""

import ast
import hashlib
import inspect
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

import xxhash

from hf_dual.training.terms import LossTerm

_PLAIN = (bool, int, float, str, type(None))
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def code_digest(*things: Any) -> str:
    """Of the source of classes and functions, and of the constants and the other code of one's own that they name."""
    return hashlib.sha256(repr(list(_described(things, set()))).encode()).hexdigest()


def _described(thing: Any, seen: set[int]) -> Iterator[Any]:
    parts: Any = ()
    if isinstance(thing, _PLAIN):
        yield thing
    elif isinstance(thing, tuple):
        parts = thing
    elif isinstance(thing, dict):
        yield [item for item in thing.items() if isinstance(item[1], _PLAIN)]
    elif isinstance(thing, partial):
        values = (tuple(value) if isinstance(value, list) else value for value in thing.keywords.values())
        parts = thing.func, thing.args, *thing.keywords, *values
    elif isinstance(thing, LossTerm):
        parts = vars(thing).values()
    elif isinstance(thing, staticmethod | classmethod | property):
        parts = [thing.fget if isinstance(thing, property) else thing.__func__]
    elif not (inspect.isclass(thing) or inspect.isfunction(thing) or inspect.ismodule(thing)):
        parts = [type(thing)]  # the state of an object may change while it works
    elif id(thing) not in seen and _is_own(thing := inspect.unwrap(thing) if callable(thing) else thing):
        seen.add(id(thing))
        if inspect.isfunction(thing):
            codes = list(_with_inner(thing.__code__))
            try:
                yield ast.dump(ast.parse(textwrap.dedent(inspect.getsource(thing))))
            except (OSError, SyntaxError):  # code that was typed at a prompt has no source
                yield [
                    (code.co_code, code.co_names, [c for c in code.co_consts if isinstance(c, _PLAIN)])
                    for code in codes
                ]
            named = [thing.__globals__.get(name) for code in codes for name in code.co_names]
            parts = thing.__defaults__, *inspect.getclosurevars(thing).nonlocals.values(), *named
        else:
            members = [item for item in vars(thing).items() if not item[0].startswith("__") or callable(item[1])]
            parts = *getattr(thing, "__bases__", ()), *members
    for part in parts:
        yield from _described(part, seen)


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _with_inner(inner)


def _is_own(thing: Any) -> bool:
    module = inspect.getmodule(thing) or sys.modules["__main__"]
    if (package := module.__name__.partition(".")[0]) == "hf_dual" or package in sys.builtin_module_names:
        return False
    return not (getattr(module, "__file__", None) or "").startswith(_INSTALLED)


def file_digest(name: str) -> str | None:
    return hashlib.sha256(Path(name).read_bytes()).hexdigest() if Path(name).is_file() else None


def weights_digest(folder: Path) -> str:
    """Of a model, or of the parts of a dual model."""
    hashed = xxhash.xxh3_128()
    for path in sorted([*folder.glob("*"), *folder.glob("[!_]*/*")]):
        if path.suffix in (".safetensors", ".bin"):
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: hashed)
    return hashed.hexdigest()
