"""The verifier, and the errors for missing rules."""

import pytest

from autograd.compiler.ir import row_ops
from autograd.compiler.ir.node import input_node, intern_node
from autograd.compiler.ir.opcodes import (
    ATTRIBUTE_TYPES,
    BufferRef,
    MatmulSpec,
    MissingRuleError,
    Opcode,
    Reduction,
)
from autograd.compiler.ir.program import IRProgram
from autograd.compiler.ir.verifier import VerificationError, compiler_pass
from autograd.compiler.passes.autodiff import compute_gradients
from autograd.core import ops

X = input_node("x", "rows", 4)


def test_every_opcode_has_an_attribute_type():
    assert set(ATTRIBUTE_TYPES) == set(Opcode)


@pytest.mark.parametrize(
    ("node", "violation"),
    [
        ((Opcode.ELEMENTWISE, (X,), "exp", "rows", 4), "attributes of type"),
        ((Opcode.ELEMENTWISE, (X,), ops.exp, None, 4), "operands that broadcast"),
        ((Opcode.SELECT_COLUMNS, (X,), (0, 4), "rows", 2), "columns in bounds"),
        ((Opcode.MATMUL, (X, X), MatmulSpec(1, 4), "rows", 1), "a matrix and its inputs"),
        ((Opcode.TABLE, (), BufferRef("x"), "rows", 4), "an opcode that is legal"),
    ],
)
def test_the_verifier_names_the_pass_and_the_violation(node, violation):
    @compiler_pass
    def broken_pass():
        return IRProgram((("result", intern_node(*node)),))

    with pytest.raises(VerificationError, match=f"after broken_pass: .* must have {violation}"):
        broken_pass()


def test_a_missing_gradient_rule_raises():
    with pytest.raises(MissingRuleError, match="no gradient rule for the opcode REDUCE_ROWS"):
        compute_gradients([(row_ops.reduce_rows(X, Reduction.MAX), 1.0)], [X])


def test_attributes_cannot_be_read_as_another_type():
    assert X.buffer == BufferRef("x")
    with pytest.raises(TypeError, match="no attributes of type MatmulSpec"):
        _ = X.matmul
