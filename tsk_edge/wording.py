"""Numbers and names as reports show them."""

from collections.abc import Iterable

import numpy as np


def printable(text: str) -> str:
    """Names from a file must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def aligned(entries: Iterable[tuple[str, object]]) -> list[str]:
    texts = [(printable(name), printable(str(value))) for name, value in entries]
    width = max((len(name) for name, _ in texts), default=0)
    return [f"  {name:<{width}}  {value}" for name, value in texts]


def size_text(n_bytes: float) -> str:
    if n_bytes < 1e4:
        return f"{n_bytes:,.0f} bytes"
    return f"{n_bytes / 1e3:.0f} KB" if n_bytes < 1e6 else f"{n_bytes / 1e6:.1f} MB"


def number_text(value: float, scale: float | None = None, digits: int = 3) -> str:
    """With `digits` significant digits of `scale`, by default of the value itself."""
    scale = abs(scale or value)
    if value and scale:
        digits = int(np.clip(digits + np.floor(np.log10(abs(value))) - np.floor(np.log10(scale)), 1, 15))
    rounded = float(f"{value:.{digits}g}") + 0.0
    return f"{rounded:.15g}" if abs(rounded) < 1e15 else f"{rounded:.{digits}g}"


def share_text(share: float) -> str:
    return f"{number_text(100 * share, digits=2)}%"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def value_text(value: float | str | None) -> str:
    """A cell: a number, a category's word, or None."""
    if value is None:
        return "missing"
    return value if isinstance(value, str) else number_text(value, digits=5 if abs(value) < 1e5 else 15)
