"""Keeps libraries from costing time and memory for the parts of them that are never used."""

import ast
import ctypes
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType


def return_memory() -> None:
    """glibc keeps what each thread has freed, which can add up to hundreds of megabytes."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


@cache
def defer_exports(package: str) -> None:
    """Has a package, and those inside it, import each name that they pass on when it is first asked for.

    It is for generated clients, whose `__init__.py` builds hundreds of classes. Call it before the import.
    """
    sys.meta_path.insert(0, _Finder(package))


class _Finder:
    def __init__(self, package: str) -> None:
        self._prefix = f"{package}."

    def find_spec(self, name: str, path: Sequence[str] | None, _: object = None, /) -> ModuleSpec | None:
        if not f"{name}.".startswith(self._prefix):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.submodule_search_locations and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        exports: dict[str, tuple[str, str]] = {}
        constants: dict[str, object] = {}
        for statement in ast.parse(self.get_data(self.path)).body:
            match statement:
                case ast.ImportFrom(module="__future__") | ast.Expr(ast.Constant()):
                    pass
                case ast.ImportFrom(str(source), names, level) if _can_wait(source, names):
                    exports |= {each.asname or each.name: ("." * level + source, each.name) for each in names}
                case ast.Assign([ast.Name("__all__" | "__version__" as name)], value) if _is_literal(value):
                    constants[name] = ast.literal_eval(value)
                case _:
                    # It does more than pass names on.
                    super().exec_module(module)
                    return

        def load(name: str) -> object:
            if name in exports:
                source, original = exports[name]
                setattr(module, name, getattr(import_module(source, self.name), original))
                return getattr(module, name)
            if name.isidentifier() and not name.startswith("_") and find_spec(f"{self.name}.{name}"):
                return import_module(f"{self.name}.{name}")
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")

        vars(module).update({"__all__": list(exports), "__getattr__": load} | constants)


def _can_wait(source: str, names: list[ast.alias]) -> bool:
    """Importing a module binds its name in the package, which would hide an export of that name."""
    return not {"*", source.rpartition(".")[2]} & {each.asname or each.name for each in names}


def _is_literal(value: ast.expr) -> bool:
    parts = value.elts if isinstance(value, ast.List | ast.Tuple) else [value]
    return all(isinstance(part, ast.Constant) for part in parts)
