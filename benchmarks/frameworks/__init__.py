"""One module for each library. The framework `jax-fused` is the module `jax`, variant "fused".

A module has a function `prepare_<kind>(workload, variant)` for each kind of workload that it
supports. It returns `run(count)`, which trains `count` more epochs and returns the last one's mean
loss, or makes `count` calls and returns the last one's result.
"""
