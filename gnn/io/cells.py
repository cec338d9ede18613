"""Normalization of one cell of a table."""

from __future__ import annotations

import math
import re
import unicodedata
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

NUMBER = re.compile(r"[-+]?(\d{1,300}(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)


def clean_cell(cell: Any) -> Any:
    """Strip a string, convert an integral float to int, and convert any kind of blank to None."""
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).strip().strip("\ufeff\u200b\0").strip() or None
    if isinstance(cell, float):
        is_integer = cell.is_integer() and abs(cell) < 2**53
        return None if math.isnan(cell) else int(cell) if is_integer else cell
    return None if type(cell).__name__ in ("NAType", "NaTType") else cell  # pandas' own blanks


def parse_number(cell: Any) -> Any:
    """Return the number that a cell holds or spells, or None."""
    if isinstance(cell, str) and NUMBER.fullmatch(cell):
        return int(cell) if cell.lstrip("+-").isdigit() else clean_cell(float(cell))
    return cell if isinstance(cell, int | float | Real | Decimal) else None


def get_match_key(cell: Any) -> Any:
    """Return the same key for a number and for the strings that Python prints for it.

    >>> [get_match_key(cell) for cell in (5, "5", "5.0", "05", "5e0")]
    [5, 5, 5, '05', '5e0']
    """
    number = parse_number(cell)
    return number if number is not None and cell in (str(number), f"{number}.0") else cell


def parse_if_lossless(cells: list[Any], number_type: Any = int) -> list[Any]:
    """Convert a column of strings to numbers if every cell would print as it was written.

    >>> parse_if_lossless(["5", "7"]), parse_if_lossless(["5", "07"])
    ([5, 7], ['5', '07'])
    """
    numbers = list(map(parse_number, cells))
    is_lossless = all(
        cell is None or (isinstance(number, number_type) and str(number) == cell)
        for cell, number in zip(cells, numbers)
    )
    return numbers if is_lossless else cells


def normalize_name(name: Any) -> str:
    """Return a form of `name` that ignores letter case and white space."""
    return " ".join(unicodedata.normalize("NFKC", str(clean_cell(name))).split()).casefold()
