"""The colors, line widths and label markup of all drawings."""

from __future__ import annotations

import html
import math
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from autograd.view.formatting import MAX_NAME_LENGTH, sanitize_name

MAX_HEAT_MAP_SIZE = 10  # rows and columns
FONT = "Arial,Liberation Sans,Helvetica,sans-serif"
TEXT_COLOR, MUTED, NEUTRAL = "#1f2933", "#4d5966", "#9aa5b1"
FRAME_STYLE = {"style": "rounded", "color": "#cbd2d9", "labeljust": "l", "labelloc": "t"}

# Okabe and Ito's palette, which remains distinguishable with common color vision deficiencies.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555")
POSITIVE, NEGATIVE, NOT_FINITE = PALETTE[0], PALETTE[1], PALETTE[3]
UNSIGNED = "#52606d"  # for the root mean square of several gradients


def escape_label(text: Any, max_length: int = MAX_NAME_LENGTH) -> str:
    r"""Escape `text` for a Graphviz HTML label, the only kind of label that drawings use.

    >>> print(escape_label("<a>\\N\n"))
    &lt;a&gt;\\N�
    """
    # Even in HTML, Graphviz expands \N to the node's id; and an empty element is a syntax error.
    return html.escape(sanitize_name(text, max_length).replace("\\", "\\\\"), quote=False) or " "


class ColorScale:
    """A diverging scale for `numbers`: blue above 0, orange below, and darker if larger.

    >>> scale = ColorScale([-4.0, 1.0])
    >>> scale.get_color(-4.0), scale.get_color(0.0), scale.get_line_width(1.0)
    ('#e69f00', '#ffffff', '2.35')
    """

    palette = PALETTE  # for classes

    def __init__(self, numbers: Iterable[float]) -> None:
        self.max_magnitude = max((abs(x) for x in numbers if math.isfinite(x)), default=0.0)

    def get_intensity(self, x: float) -> float:
        """Map |x| to [0, 1]. The square root keeps 1% of the maximum visible."""
        if not math.isfinite(x):
            return 1.0
        return math.sqrt(min(abs(x) / self.max_magnitude, 1.0)) if self.max_magnitude else 0.0

    def get_color(self, x: float, low: float = 0.0, high: float = 1.0, signed: bool = True) -> str:
        """Return the color of `x`, with an opacity from `low` at 0 to `high` at the maximum."""
        hue = UNSIGNED if not signed or x == 0 else POSITIVE if x > 0 else NEGATIVE
        opacity = low + (high - low) * self.get_intensity(x)
        return self.mix_with_white(hue if math.isfinite(x) else NOT_FINITE, opacity)

    @staticmethod
    def mix_with_white(color: str, opacity: float) -> str:
        """Composite a `color` such as "#0072b2" over white."""
        channels = bytes.fromhex(color[1:])
        return "#" + bytes(round(255 + opacity * (channel - 255)) for channel in channels).hex()

    def get_line_width(self, x: float) -> str:
        return f"{0.7 + 3.3 * self.get_intensity(x):.2f}"


def format_muted(markup: str, size: int = 9) -> str:
    return f'<font color="{MUTED}" point-size="{size}">{markup}</font>'


def format_colored(markup: str, color: str) -> str:
    return f'<font color="{color}"><b>{markup}</b></font>'


SIGN_LEGEND = f"{format_colored('positive', POSITIVE)}, {format_colored('negative', NEGATIVE)}"


def format_legend(*entries: str) -> str:
    """Format the label of a whole drawing."""
    return f"<{format_muted(' <br/>' + '  ·  '.join(entries))}>"


def format_card(heading: str, notes: Iterable[str], fields: Iterable[tuple[str, str]] = ()) -> str:
    """Format a table: a `heading`, small `notes` below it, and `fields` such as ("grad", "0.5")."""
    rows = [f'<td colspan="2">{line}</td>' for line in [heading, *map(format_muted, notes)]]
    for name, content in fields:
        rows.append(f'<td align="left">{format_muted(name)} </td><td align="right">{content}</td>')
    cells = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="1">{cells}</table>'


def format_heat_map(array: Any) -> str:
    """Format the top left corner of a vector or a matrix as a table of colored cells."""
    corner = np.atleast_2d(array)[:MAX_HEAT_MAP_SIZE, :MAX_HEAT_MAP_SIZE].tolist()
    scale = ColorScale(chain.from_iterable(corner))
    cell = '<td width="7" height="7" bgcolor="{}"></td>'
    rows = ["".join(cell.format(scale.get_color(x, low=0.05)) for x in row) for row in corner]
    return f'<table border="0" cellspacing="1"><tr>{"</tr><tr>".join(rows)}</tr></table>'
