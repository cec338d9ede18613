"""Conversion between other formats and plain arrays."""
