"""The entry points of the compiler: `jit`, batched evaluation and the training loop."""
