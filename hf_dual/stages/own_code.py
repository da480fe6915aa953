"""Digests of a user's own code and models, by which a run notices that they have been edited since it started."""

import hashlib
import sys
import sysconfig
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import xxhash

_PLAIN = (bool, int, float, complex, str, bytes, type(None))
_NOT_BEHAVIOUR = {"__dict__", "__doc__", "__firstlineno__", "__module__", "__weakref__", "_abc_impl"}
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def code_digest(*things: Any) -> str:
    """Of classes and functions, with the constants and the other code of one's own that they name.

    It goes by the compiled code, so it works in a notebook too, and comments and layout make no difference.
    """
    described = [_Description(getattr(thing, "func", thing)).of(thing) for thing in things]
    return hashlib.sha256(repr(described).encode()).hexdigest()


def file_digest(name: str) -> str | None:
    return hashlib.sha256(Path(name).read_bytes()).hexdigest() if Path(name).is_file() else None


def weights_digest(folder: Path) -> str:
    """Of a model, or of the models of a pair."""
    hashed = xxhash.xxh3_128()
    for path in sorted([*folder.glob("*"), *folder.glob("[!_]*/*")]):
        if path.suffix in (".safetensors", ".bin"):
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: hashed)
    return hashed.hexdigest()


class _Description:
    def __init__(self, root: Any) -> None:
        self.package = _package(getattr(root, "__module__", None))
        self.seen: set[int] = set()

    def of(self, thing: Any) -> Any:
        if isinstance(thing, _PLAIN):
            return thing
        if isinstance(thing, tuple):
            return [self.of(item) for item in thing]
        if isinstance(thing, frozenset):
            return sorted(repr(self.of(item)) for item in thing)
        if isinstance(thing, dict):
            return [item for item in thing.items() if all(isinstance(part, _PLAIN) for part in item)]
        if isinstance(thing, CodeType):
            return thing.co_code, thing.co_names, self.of(thing.co_consts)
        if isinstance(thing, partial):
            values = (tuple(value) if isinstance(value, list) else value for value in thing.keywords.values())
            return self.of((thing.func, thing.args, tuple(thing.keywords), *values))
        if isinstance(thing, property):
            return self.of((thing.fget, thing.fset))
        if isinstance(thing, staticmethod | classmethod):
            return self.of(thing.__func__)
        if not isinstance(thing, type | FunctionType):
            return self.of(type(thing))  # its state may change while it works
        if id(thing) in self.seen or not self._is_own(thing.__module__):
            return thing.__name__
        self.seen.add(id(thing))
        if isinstance(thing, FunctionType):
            return self._of_function(thing)
        members = sorted(name for name in vars(thing) if name not in _NOT_BEHAVIOUR)
        return self.of((thing.__bases__, *((name, vars(thing)[name]) for name in members)))

    def _of_function(self, function: FunctionType) -> Any:
        if isinstance(wrapped := getattr(function, "__wrapped__", None), FunctionType):
            return self.of(wrapped)
        names = _names(function.__code__)
        named = [function.__globals__.get(name) for name in names]
        modules = [one for one in named if isinstance(one, ModuleType) and self._is_own(one.__name__)]
        named += [vars(module).get(name) for module in modules for name in names]
        enclosed = [cell.cell_contents for cell in function.__closure__ or () if "empty" not in repr(cell)]
        return self.of((function.__code__, function.__defaults__, function.__kwdefaults__, *named, *enclosed))

    def _is_own(self, module: str | None) -> bool:
        if (package := _package(module)) == "hf_dual" or package in sys.stdlib_module_names - {"__main__"}:
            return False
        place = getattr(sys.modules.get(package), "__file__", None) or ""
        return package in (self.package, "__main__") or not place.startswith(_INSTALLED)


def _package(module: str | None) -> str:
    return (module or "__main__").partition(".")[0]


def _names(code: CodeType) -> list[str]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant))
    return [*code.co_names, *inner]
