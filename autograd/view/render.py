"""`Drawing`: a DOT graph, and its rendering to SVG, PNG and PDF by Graphviz."""

from __future__ import annotations

import os
import subprocess
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

from autograd.view.style import FONT, MUTED, NEUTRAL, TEXT_COLOR

# Graphviz holds the GIL, prints warnings, cannot be interrupted and may crash, so it runs in a
# subprocess. Unlike multiprocessing, that never imports the user's script a second time.
_GRAPHVIZ_SCRIPT = r"""
import sys
format, *sys.path[:] = sys.argv[1:]
import pygraphviz
for source in sys.stdin.buffer.read().decode().split("\0"):
    graph = pygraphviz.AGraph(string=source)
    if format == "png":
        graph.graph_attr["dpi"] = graph.graph_attr.get("dpi") or 144
        graph.graph_attr["size"] = graph.graph_attr.get("size") or "40,40"  # inches; bounds memory
    sys.stdout.buffer.write(graph.draw(format=format, prog="dot"))
"""


class Drawing:
    """What `draw` returns. Notebooks show it inline; elsewhere, `save` it.

    `graph` is a `graphviz.Digraph` with the given attributes, to fill or to restyle.

    >>> drawing = Drawing(rankdir="LR")
    >>> drawing.graph.edge("egg", "hen")
    >>> "egg -> hen" in drawing.source, ">hen</text>" in drawing.svg
    (True, True)
    """

    time_limit = 20.0  # seconds for one layout

    def __init__(self, **attributes: str) -> None:
        import graphviz

        font = {"fontname": FONT, "fontcolor": TEXT_COLOR}
        self.graph: Any = graphviz.Digraph(
            graph_attr={**font, "fontsize": "10", "pad": "0.15", **attributes},
            node_attr={**font, "fontsize": "11", "color": MUTED},
            edge_attr={**font, "fontsize": "10", "color": NEUTRAL, "arrowsize": "0.6"},
        )

    @property
    def source(self) -> str:
        """The drawing in Graphviz's DOT language."""
        return str(self.graph.source)

    @property
    def svg(self) -> str:
        """The drawing as SVG text."""
        return run_graphviz((self.source,), "svg", self.time_limit).decode()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the drawing in the format of the extension of `path`: .svg, .png, .pdf or .dot."""
        file = Path(path).expanduser()
        extension = file.suffix.lower()[1:]
        if extension in ("dot", "gv"):
            content = self.source.encode()
        elif extension in ("svg", "png", "pdf"):
            content = run_graphviz((self.source,), extension, self.time_limit)
        else:
            raise ValueError(f"path must end in .svg, .png, .pdf or .dot, got {file.name!r}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return 'Drawing(to see it, call .save("picture.svg"))'


@lru_cache(maxsize=4)
def run_graphviz(sources: tuple[str, ...], output_format: str, time_limit: float) -> bytes:
    """Lay out the DOT `sources` in one subprocess, and return their concatenated outputs."""
    try:
        process = subprocess.run(
            [sys.executable, "-I", "-c", _GRAPHVIZ_SCRIPT, output_format, *map(str, sys.path)],
            input="\0".join(sources).encode(),
            capture_output=True,
            timeout=time_limit,
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(
            f"Graphviz did not finish the layout in {time_limit:g} s. Draw fewer nodes, "
            "or raise the drawing's time_limit"
        ) from None
    if process.returncode:
        reason = process.stderr.decode(errors="replace").strip()[-400:]
        raise RuntimeError(f"Graphviz failed with exit code {process.returncode}: {reason}")
    return process.stdout
