"""Compile the rewritten form of a function, with its file name, line numbers and closure."""

from __future__ import annotations

import ast
import dis
import inspect
import pickle
from types import CodeType, ModuleType
from typing import Any

from autograd.compiler.frontend.rewriter.syntax.allocations import mark_filled_arrays
from autograd.compiler.frontend.rewriter.syntax.liveness import find_dead_variables
from autograd.compiler.frontend.rewriter.syntax.nodes import (
    NESTED_SCOPES,
    RUNTIME_PLACEHOLDER,
    assign_name,
    call_method,
    call_runtime,
    capture_variables,
    contains_node,
    load_attribute,
    load_name,
    make_with,
    walk_scope,
)
from autograd.compiler.frontend.rewriter.syntax.source import (
    Definition,
    compile_tree,
    get_first_line,
    iterate_code,
)
from autograd.compiler.frontend.rewriter.syntax.statements import (
    SCOPE,
    EagerStatementRewriter,
    TracedStatementRewriter,
)
from autograd.compiler.frontend.rewriter.syntax.traced_expressions import TracedExpressionRewriter

_NAME = ".rewritten"
_CONTROL_FLOW = (
    ast.If,
    ast.For,
    ast.While,
    ast.Try,
    ast.Match,
    ast.Assert,
    ast.With,
    ast.Nonlocal,
    ast.Global,
)
_PLAIN_INSTRUCTIONS = (
    *("LOAD_FAST", "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_DEREF", "LOAD_GLOBAL", "STORE_FAST"),
    *("RESUME", "RETURN_", "COPY_FREE_VARS", "UNARY_NEGATIVE", "BUILD_TUPLE", "COMPARE_OP"),
)


def is_plain_arithmetic(code: CodeType) -> bool:
    """Whether `code` has nothing to rewrite, so that its source need not even be read."""
    return all(
        instruction.opname.startswith(_PLAIN_INSTRUCTIONS)
        or (instruction.opname == "BINARY_OP" and instruction.argrepr in ("+", "-", "*", "@"))
        for instruction in dis.get_instructions(code)
    )


def rewrite_code(
    original: CodeType, definition: Definition, runtime: ModuleType, is_traced: bool
) -> CodeType | None:
    """The rewritten code, or None if it nests more blocks than Python allows."""
    node = pickle.loads(pickle.dumps(definition.node))  # several times as fast as deepcopy
    class_name = definition.class_name
    body = node.body if isinstance(node, ast.FunctionDef) else [_make_return(node.body)]
    mark_filled_arrays(body)
    if is_traced:
        body = _rewrite_traced_body(body, original, class_name)
    else:
        body = EagerStatementRewriter(class_name).visit_function_body(body)
    module = compile_tree(_wrap_in_scopes(node, body, original, class_name), original)
    if module is None:
        return None
    code = next(inner for inner in iterate_code(module) if inner.co_name == _NAME)
    code = _link_runtime(code, runtime, code.co_qualname, original.co_qualname)
    return code.replace(co_name=original.co_name)


def _make_return(value: ast.expr) -> ast.stmt:
    return ast.copy_location(ast.Return(value), value)


def _rewrite_traced_body(
    body: list[ast.stmt], original: CodeType, class_name: str | None
) -> list[ast.stmt]:
    is_method = "__class__" in original.co_freevars and original.co_argcount
    self_name = original.co_varnames[0] if is_method else None
    if original.co_flags & inspect.CO_GENERATOR or not contains_node(body, *_CONTROL_FLOW):
        # A generator suspends, so its statements cannot take part in the caller's paths.
        if contains_node(body, ast.Nonlocal, ast.Global, ast.Try):
            body.insert(0, ast.Expr(call_runtime("require_unconditional", "this generator")))
        return TracedExpressionRewriter(class_name, self_name).visit_function_body(body)

    nodes = list(walk_scope(body))
    nonlocals = [name for x in nodes if isinstance(x, ast.Nonlocal) for name in x.names]
    globals_ = [name for x in nodes if isinstance(x, ast.Global) for name in x.names]
    variables = _find_assigned_variables(body, original)
    has_closures = any(isinstance(x, (*NESTED_SCOPES, ast.GeneratorExp)) for x in nodes)
    rewriter = TracedStatementRewriter(class_name, self_name, find_dead_variables(body, variables))
    scope = call_runtime(
        "FunctionScope",
        capture_variables(variables),
        capture_variables(nonlocals),
        tuple(map(rewriter.mangle_name, globals_)),
        has_closures,
    )
    # Declarations must precede every use of their names, including the one in `scope`.
    declarations: list[ast.stmt] = [ast.Nonlocal(nonlocals)] if nonlocals else []
    declarations += [ast.Global(globals_)] if globals_ else []
    body = [*rewriter.visit_function_body(body), ast.Raise(call_method(SCOPE, "make_return", None))]
    return [
        *declarations,
        assign_name(SCOPE, scope),
        make_with(load_name(SCOPE), body),
        ast.Return(load_attribute(SCOPE, "result")),
    ]


def _find_assigned_variables(body: list[ast.stmt], code: CodeType) -> frozenset[str]:
    """The local variables of `code`, without the parameters that `body` never assigns."""
    assigned = {
        node.id if isinstance(node, ast.Name) else getattr(node, "name", None)
        for statement in body
        for node in ast.walk(statement)
        if not isinstance(getattr(node, "ctx", None), ast.Load)
    }
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    constant = {name for name in parameters if name not in assigned and "__" not in name}
    names = {*code.co_varnames, *code.co_cellvars} - constant
    return frozenset(name for name in names if name.isidentifier())


def _wrap_in_scopes(
    node: Any, body: list[ast.stmt], original: CodeType, class_name: str | None
) -> ast.Module:
    """Define the function where its free variables and its class have the same names as before."""
    parameters = node.args
    parameters.defaults, parameters.kw_defaults = [], [None] * len(parameters.kwonlyargs)
    for parameter in ast.walk(parameters):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    template = "class Class:\n def function(): pass" if class_name else "def function(): pass"
    indented = template.replace("\n", "\n ")
    module: Any = ast.parse(f"def outer():\n {indented}")
    outer = module.body[0]
    outer.args.args = [ast.arg(name) for name in original.co_freevars]
    function = outer.body[0]
    if class_name:  # the class's name must not hide a global of that name from the body
        if class_name not in original.co_freevars:
            outer.body.insert(0, ast.Global([class_name]))
        function.name, function = class_name, function.body[0]
    function.name, function.args, function.body = _NAME, parameters, body
    function.lineno = function.end_lineno = get_first_line(node)
    function.col_offset = function.end_col_offset = node.col_offset
    _fill_positions(module)
    return module  # type: ignore[no-any-return]


def _fill_positions(module: ast.Module) -> None:
    """Give each generated node the position of its parent."""
    generated = [
        x for x in ast.walk(module) if type(x) is ast.Attribute and not hasattr(x, "lineno")
    ]
    ast.fix_missing_locations(module)
    for node in generated:  # Python attributes a method call to the line on which its name ends
        node.end_lineno, node.end_col_offset = node.lineno, node.col_offset


def _link_runtime(
    code: CodeType, runtime: ModuleType, prefix: str, qualified_name: str
) -> CodeType:
    """Replace the runtime's placeholder, and the generated `prefix` of each qualified name."""

    def link(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _link_runtime(constant, runtime, prefix, qualified_name)
        return runtime if type(constant) is str and constant == RUNTIME_PLACEHOLDER else constant

    return code.replace(
        co_consts=tuple(map(link, code.co_consts)),
        co_qualname=code.co_qualname.replace(prefix, qualified_name, 1),
    )
