"""The engine: ops, Values, Vectors and backpropagation."""
