"""The HTML that notebooks show for Values, Vectors, parameter arrays and modules."""

from __future__ import annotations

import html
from collections.abc import Iterable
from typing import Any

import numpy as np

from autograd.core.multi_output import NodeOutput
from autograd.core.parameter_array import ParameterArray
from autograd.core.parameter_list import Parameters
from autograd.core.value import Value
from autograd.core.value_array import ValueArray
from autograd.core.vector import Vector
from autograd.view.formatting import format_formula, format_number, root_mean_square, sanitize_name
from autograd.view.module_diagram import DrawableModule
from autograd.view.program.source_code import SiteCache
from autograd.view.style import TEXT_COLOR, ColorScale

MAX_ROWS, MAX_COLUMNS, MAX_MODULES = 12, 12, 40


def format_value_html(value: Value) -> str:
    """The repr of `value`, and below it the arithmetic and the statement that computed it."""
    lines = [repr(value)]
    if value.op is not None and (type(value) is not NodeOutput or value.op.name == "dot"):
        lines.append(f"= {format_formula(value.op, value.operands)}")
    if value.op is not None and (source := value.source):
        site = SiteCache().get_site(source.code, source.offset)
        lines += [f"line {site.line}{f' in {site.function}' * bool(site.function)}: {site.text}"]
    details = "".join(f"\n<small>{html.escape(line.rstrip(': '))}</small>" for line in lines[1:])
    return f"<pre>{html.escape(lines[0])}{details}</pre>"


def format_array_html(array: Vector | ValueArray | ParameterArray) -> str:
    """A table of the data, colored by sign and magnitude, and one of the gradients if any."""
    shape = " × ".join(f"{size:,}" for size in array.data.shape)
    caption = (
        repr(array) if isinstance(array, ParameterArray) else f"{type(array).__name__} of {shape}"
    )
    fields = {"data": array.data, "grad": array.grad} if array.grad.any() else {"data": array.data}
    rows = [row for name, numbers in fields.items() for row in _format_rows(name, numbers)]
    return f"<pre>{html.escape(caption)}</pre><table>{''.join(rows)}</table>"


def _format_rows(field: str, numbers: Any) -> Iterable[str]:
    matrix = np.atleast_2d(numbers)
    matrix = matrix.reshape(len(matrix), matrix.size // max(len(matrix), 1))
    corner = matrix[:MAX_ROWS, :MAX_COLUMNS]
    scale = ColorScale(corner.flat)
    for index, row in enumerate(corner.tolist()):
        cells = "".join(
            f'<td style="color: {TEXT_COLOR}; background: {scale.get_color(x, high=0.5)}">'
            f"{x + 0.0:.3g}</td>"
            for x in row
        )
        ellipsis = "<td>…</td>" * (matrix.shape[1] > MAX_COLUMNS)
        yield f"<tr><th>{field * (index == 0)}</th>{cells}{ellipsis}</tr>"
    if len(matrix) > MAX_ROWS:
        yield "<tr><th></th><td>⋮</td></tr>"


def format_module_html(model: DrawableModule) -> str:
    """A table with a row for each submodule: its weights' count and their sizes."""
    modules = type(model).modules(model)
    rows = [["name", "module", "weights", "rms data", "rms grad"]]
    for module in modules[:MAX_MODULES]:
        weights = Parameters(module.parameters())
        sizes = [format_number(root_mean_square(x)) for x in (weights.data, weights.grad)]
        names = [sanitize_name(x) for x in (module._get_display_name(), repr(module))]
        rows.append([*names, f"{len(weights):,}", *(sizes if weights else ["", ""])])
    rows += [[f"… {len(modules) - MAX_MODULES:,} more"]] * (len(modules) > MAX_MODULES)
    header, *body = ["".join(f"<td>{html.escape(x)}</td>" for x in row) for row in rows]
    return (
        f"<table><tr>{header.replace('td>', 'th>')}</tr><tr>{'</tr><tr>'.join(body)}</tr></table>"
    )


# `core` does not import `view`, so its classes get their display hooks here.
for displayed_class, formatter in [
    (Value, format_value_html),
    (Vector, format_array_html),
    (ValueArray, format_array_html),
    (ParameterArray, format_array_html),
]:
    displayed_class._repr_html_ = formatter  # type: ignore[attr-defined]
