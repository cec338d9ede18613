"""From a Python function to IR: tracing, guards and vectorization."""
