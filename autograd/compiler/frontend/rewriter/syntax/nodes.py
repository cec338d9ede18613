"""Constructors for generated syntax, and queries on a function's own scope."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

# Generated code holds the runtime module as a constant, which replaces this one after compilation.
# It thus needs no name in the user's globals or closure.
RUNTIME_PLACEHOLDER = "<glassgrad runtime>"

NESTED_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def get_runtime(name: str) -> ast.expr:
    return ast.Attribute(ast.Constant(RUNTIME_PLACEHOLDER), name, ast.Load())


def call_runtime(name: str, *arguments: Any) -> ast.expr:
    """`runtime.name(*arguments)`. An argument that is not a node becomes a constant."""
    return ast.Call(get_runtime(name), list(map(_as_node, arguments)), [])


def load_name(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def load_attribute(variable: str, name: str) -> ast.expr:
    return ast.Attribute(load_name(variable), name, ast.Load())


def call_method(variable: str, name: str, *arguments: Any) -> ast.expr:
    return ast.Call(load_attribute(variable, name), list(map(_as_node, arguments)), [])


def assign_name(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def make_with(manager: ast.expr, body: list[ast.stmt]) -> ast.stmt:
    return ast.With([ast.withitem(manager)], body)


def make_lambda(body: ast.expr, *parameters: str) -> ast.expr:
    arguments = ast.arguments([], [ast.arg(name) for name in parameters], None, [], [], None, [])
    return ast.Lambda(arguments, body)


def capture_variables(names: Iterable[str]) -> ast.expr:
    """`lambda: (a, b)`, whose closure lets the runtime read, write and delete those variables."""
    return make_lambda(ast.Tuple([load_name(name) for name in sorted(names)], ast.Load()))


def walk_scope(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Like `ast.walk`, but without entering nested functions and classes."""
    stack = list(roots)
    while stack:
        yield (node := stack.pop())
        if not isinstance(node, NESTED_SCOPES):
            stack += ast.iter_child_nodes(node)


def contains_node(roots: Iterable[ast.AST], *kinds: type[ast.AST]) -> bool:
    return any(isinstance(node, kinds) for node in walk_scope(roots))


def _as_node(argument: Any) -> ast.expr:
    return argument if isinstance(argument, ast.expr) else ast.Constant(argument)
