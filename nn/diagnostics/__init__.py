"""Reports on why a network does not learn."""
