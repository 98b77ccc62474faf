"""Writes the package's reference from its signatures and docstrings: write_page.py PAGE."""

import ast
import inspect
import itertools
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import tenon
from tenon import backend, plugin
from tenon._options import get_flags


def describe_function(name: str, function: Any) -> str:
    """From the source, in which aliases keep the types short."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(definition, ast.FunctionDef) and definition.returns
    arguments = re.sub("^(self|cls)(, )?", "", ast.unparse(definition.args))
    result = ast.unparse(definition.returns)
    return f"`{name}({arguments}){'' if result == 'None' else f' -> {result}'}`"


def describe_fields(kind: type) -> Iterator[tuple[str, str]]:
    """A field's docstring is the string after it, which only the source has."""
    (definition,) = ast.parse(inspect.getsource(kind)).body
    assert isinstance(definition, ast.ClassDef)
    for field, after in itertools.pairwise([*definition.body, None]):
        if isinstance(field, ast.AnnAssign | ast.Assign):
            text = ast.literal_eval(after.value) if isinstance(after, ast.Expr) else ""
            yield f"`{ast.unparse(field)}`", text


def describe_members(kind: type) -> Iterator[tuple[str, str]]:
    yield from describe_fields(kind)
    for owner in reversed(kind.__mro__):
        if not owner.__module__.startswith("tenon"):
            continue
        for name, member in vars(owner).items():
            if name.startswith("_"):
                continue
            if isinstance(member, property):
                yield f"`{name}`", member.__doc__ or ""
            elif inspect.isfunction(member) or isinstance(member, classmethod):
                function = getattr(kind, name)
                yield describe_function(name, function), function.__doc__ or ""


def describe_module(module: ModuleType) -> Iterator[str]:
    yield f"## `{module.__name__}`\n\n{inspect.getdoc(module)}"
    for name in module.__all__:
        member = getattr(module, name)
        yield f"### `{module.__name__}.{name}`"
        if inspect.isfunction(member):
            yield describe_function(name, member)
        elif name in ("Generator", "InferenceSession", "Plugin"):
            yield describe_function(name, member.__init__)
        yield inspect.cleandoc(member.__doc__)
        if inspect.isclass(member) and not issubclass(member, BaseException):
            yield "\n".join(
                f"- {head}{': ' if text else ''}{' '.join(text.split())}"
                for head, text in describe_members(member)
                if not head.startswith("`_")
            )


def describe_options() -> Iterator[str]:
    yield "## The options of `tenon.compile`"
    yield "\n".join(
        f"- `{flag.keyword}`, for `{f'{flag.name} {flag.value_name}'.strip()}`: "
        + flag.help
        for flag in get_flags()
    )


def main() -> None:
    modules = (tenon, plugin, backend)
    parts = [part for module in modules for part in describe_module(module)]
    page = "\n\n".join(["# Python reference", *parts, *describe_options()])
    Path(sys.argv[1]).write_text(page + "\n")


if __name__ == "__main__":
    main()
