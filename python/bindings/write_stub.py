"""Write the type stub of the built extension: write_stub.py EXTENSION STUB."""

import ast
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

from nanobind.stubgen import StubGen

# Overloads are tried in order, `==` gives a tensor, and private functions take bare containers.
HEADER = """\
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override, misc, type-arg"
import builtins
import numpy as _numpy
from typing import SupportsIndex, TypeAlias, overload
"""

FOOTER = """
_dtype: TypeAlias = dtype
_device: TypeAlias = device
_layout: TypeAlias = layout

class Size(tuple[builtins.int, ...]):
    \"\"\"The shape of a tensor.\"\"\"
    def numel(self) -> builtins.int: ...
    @overload
    def __getitem__(self, key: SupportsIndex, /) -> builtins.int: ...
    @overload
    def __getitem__(self, key: slice, /) -> Size: ...
    def __add__(self, other: tuple[builtins.int, ...], /) -> Size: ...

__version__: str
"""

# `crenel.float`, `Tensor.int`, `Tensor.dtype` and so on hide the types of the same names.
HIDDEN_TYPES = {name: f"builtins.{name}" for name in ("bool", "int", "float", "complex")} | {
    name: f"_{name}" for name in ("dtype", "device", "layout", "numpy")
}


class Repair(ast.NodeTransformer):
    """Says what stubgen cannot see."""

    def visit_Name(self, node: ast.Name) -> ast.Name:
        if isinstance(node.ctx, ast.Load):
            node.id = HIDDEN_TYPES.get(node.id, node.id)
        return node

    def visit_arguments(self, node: ast.arguments) -> ast.AST:
        if node.vararg and not node.vararg.annotation:  # These are always sizes or dims.
            node.vararg.annotation = ast.Name("int", ast.Load())
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST | None:
        # The overloads that rename NumPy's keywords take anything, so they would hide mistakes.
        renames = node.args.kwarg is not None and node.args.kwarg.arg == "keywords"
        return None if renames else self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST | None:
        return None if node.name == "Size" else self.generic_visit(node)


def main(extension: str, stub: str) -> None:
    # Loaded by path: in a wheel's build folder, there is no package around it.
    loader = ExtensionFileLoader("crenel._C", extension)
    module = loader.create_module(ModuleSpec(loader.name, loader, origin=extension))
    loader.exec_module(module)
    # stubgen looks up the modules that signatures name. Importing the real package for that would
    # load the extension a second time.
    package = module_from_spec(ModuleSpec("crenel", None, is_package=True))
    package.__path__ = [str(Path(__file__).parents[1] / "crenel")]
    sys.modules["crenel"] = package
    generator = StubGen(module, include_private=True)
    generator.put(module)
    body = ast.unparse(Repair().visit(ast.parse(generator.get())))
    Path(stub).write_text(f"{HEADER}{body}\n{FOOTER}", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
