"""The training loop, its tasks and its input validation."""
