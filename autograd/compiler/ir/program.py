"""`IRProgram`: what each pass takes and returns."""

from __future__ import annotations

from collections.abc import Container, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.rewrite import Rule, rewrite
from autograd.core.context import Scope


class RuntimeChecks(NamedTuple):
    """The calls of `require` on one axis, with a column for each."""

    conditions: IRNode
    values: IRNode


@dataclass(frozen=True)
class IRProgram:
    """Named outputs, and the checks that must hold when they are computed.

    Nodes are interned, so equal programs compare and hash equal, and share their machine code.
    """

    outputs: tuple[tuple[str, IRNode], ...]
    checks: tuple[RuntimeChecks, ...] = ()
    sparse_tables: frozenset[Hashable] = frozenset()  # the tables read by their non-zero entries
    trimmed_indices: frozenset[Hashable] = frozenset()  # the indices that `trim_rows` derives
    is_lowered: bool = False
    # For error messages: the layer that created a node, and the node that it is a gradient of.
    scopes: Mapping[IRNode, Scope] = field(default_factory=dict, compare=False)
    primals: Mapping[IRNode, IRNode] = field(default_factory=dict, compare=False)

    @property
    def roots(self) -> list[IRNode]:
        return [node for _, node in self.outputs] + [x for check in self.checks for x in check]

    def get_output(self, name: str = "result") -> IRNode:
        return dict(self.outputs)[name]

    def with_outputs(self, outputs: Mapping[str, IRNode]) -> IRProgram:
        return replace(self, outputs=tuple(outputs.items()))

    def rewrite(self, rule: Rule, only: Container[IRNode] | None = None) -> IRProgram:
        """Apply `rule` to every node, or `only` to these, in topological order."""
        new = rewrite(self.roots, rule, only)
        return replace(
            self,
            outputs=tuple([(name, new[node]) for name, node in self.outputs]),
            checks=tuple([RuntimeChecks(new[a], new[b]) for a, b in self.checks]),
            scopes={new.get(node, node): scope for node, scope in self.scopes.items()},
        )
