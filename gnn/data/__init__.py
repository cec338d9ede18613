"""Graphs, their storage, and batches of them."""
