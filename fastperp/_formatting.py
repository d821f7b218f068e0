"""Formatting numbers, keys and tables as text."""

import math

import numpy as np


def format_number(value: float, error: float = math.nan, digits: int = 6) -> str:
    """This many significant digits, or as many more as show two of the error."""
    if 0 < error < abs(value) < math.inf:
        digits = min(max(digits, int(math.log10(abs(value)) - math.log10(error)) + 3), 17)
    return f"{value:.{digits}g}"


def align_table(rows: list[list[str]]) -> list[str]:
    """Lines of a table whose first column is set left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]


def format_key(label: object) -> str:
    """Return a group's key or a fit's index, on one line."""
    label = label.item() if isinstance(label, np.void) else label
    text = ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return text if text.isprintable() else repr(text)
