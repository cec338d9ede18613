"""Message passing, and the layers built on it."""
