"""Check gradients against finite differences. Only the searches need Hypothesis installed."""

from autograd.testing.gradcheck import gradcheck
from autograd.testing.property_search import check_gradients, find_minimal_example
from autograd.testing.strategies import Expression, expressions

__all__ = ["Expression", "check_gradients", "expressions", "gradcheck", "find_minimal_example"]
