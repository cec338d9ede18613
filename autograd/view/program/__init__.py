"""The structure of the user's program, recovered from the provenance of a graph's nodes."""
