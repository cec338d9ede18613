"""Drawings of graphs, and attribution of a model's output."""
