"""Convert a `match` on constants into an `if` statement, which can have a traced condition."""

from __future__ import annotations

import ast

from autograd.compiler.frontend.rewriter.syntax.nodes import assign_name, load_name


def convert_match_to_if(node: ast.Match) -> list[ast.stmt] | None:
    """None if a pattern binds a name, or takes apart anything but a literal tuple of subjects."""
    is_tuple = isinstance(node.subject, ast.Tuple)
    subjects = node.subject.elts if isinstance(node.subject, ast.Tuple) else [node.subject]
    if any(isinstance(subject, ast.Starred) for subject in subjects):
        return None
    names = [f".subject{node.lineno}.{index}" for index in range(len(subjects))]
    statements: list[ast.stmt] = []
    for case in reversed(node.cases):
        test = _convert_pattern(case.pattern, names if is_tuple else names[0])
        if test is None:
            return None
        test = ast.BoolOp(ast.And(), [test, case.guard]) if case.guard else test
        statements = [ast.copy_location(ast.If(test, case.body, statements), case.pattern)]
    assignments = [ast.copy_location(x, node.subject) for x in map(assign_name, names, subjects)]
    return list(map(ast.fix_missing_locations, [*assignments, *statements]))


def _convert_pattern(pattern: ast.pattern, subject: str | list[str]) -> ast.expr | None:
    match pattern, subject:
        case ast.MatchAs(pattern=None, name=None), _:
            return ast.Constant(True)
        case ast.MatchValue(value=value), str(name):
            return ast.Compare(load_name(name), [ast.Eq()], [value])
        case ast.MatchSingleton(value=value), str(name):
            return ast.Compare(load_name(name), [ast.Is()], [ast.Constant(value)])
        case ast.MatchOr(patterns=patterns), _:
            return _combine_tests(ast.Or(), [_convert_pattern(x, subject) for x in patterns])
        case ast.MatchSequence(patterns=patterns), list(names) if len(patterns) == len(names) > 1:
            return _combine_tests(ast.And(), list(map(_convert_pattern, patterns, names)))
    return None


def _combine_tests(operator: ast.boolop, tests: list[ast.expr | None]) -> ast.expr | None:
    return None if None in tests else ast.BoolOp(operator, list(filter(None, tests)))
