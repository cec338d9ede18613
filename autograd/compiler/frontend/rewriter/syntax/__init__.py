"""From a function's code object to a rewritten one. Nothing here knows about Values."""
