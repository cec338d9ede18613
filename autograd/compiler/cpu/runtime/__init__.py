"""Running machine code: buffers, partitioning and threads."""
