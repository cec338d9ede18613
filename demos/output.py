"""The directory in which the demos save their pictures."""

from pathlib import Path


def make_output_path(filename):
    """Return and print the path of `filename` in the directory out/, which this creates."""
    path = Path("out") / filename
    path.parent.mkdir(exist_ok=True)
    print(f"picture: {path}")
    return path
