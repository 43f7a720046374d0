"""Array helpers that the parts of a rule base share."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsk_edge.errors import require

Array = NDArray[Any]
Shape = tuple[int, ...]


def freeze(part: object, name: str, dtype: type | str, shape: Shape) -> None:
    """Check a field of a frozen dataclass and replace it with a read-only copy. None stays None."""
    if getattr(part, name) is None:
        return
    given = np.asarray(getattr(part, name))
    require(given.shape == shape and given.size, f"{name} has shape {given.shape}, expected {shape}")
    require(given.dtype.kind in ("iu" if np.issubdtype(dtype, np.integer) else "iuf"), f"{name} has the wrong type")
    with np.errstate(over="ignore", invalid="ignore"):
        array: Array = np.array(given, dtype=dtype, order="C")
    require(np.isfinite(array).all(), f"{name} holds NaN or infinity")
    array.flags.writeable = False
    object.__setattr__(part, name, array)


def freeze_floats(part: object, name: str, shape: Shape) -> None:
    """As `freeze`, for numbers that keep the width that they were given in."""
    dtype = np.asarray(getattr(part, name)).dtype
    freeze(part, name, dtype.name if dtype.kind == "f" else np.float64, shape)


def row_chunks(n_rows: int, cells_per_row: int, cells: int = 1 << 20) -> Iterator[slice]:
    """Slices of rows whose working arrays hold about `cells` numbers."""
    step = max(1, cells // cells_per_row)
    return (slice(start, start + step) for start in range(0, max(n_rows, 1), step))


def clip_array(clips: Sequence[Array]) -> Array:
    """Raw rows that differ in length, as an array of objects. Each is samples x channels."""
    rows = np.empty(len(clips), object)
    for place, clip in enumerate(clips):
        rows[place] = clip
    return rows


def n_values_in(X: Array) -> int:
    """Of raw rows, which may be a `clip_array`."""
    return sum(clip.size for clip in X) if X.dtype == object else X.size


def by_clip(function: Callable[[Array], Array], X: Array) -> Array:
    """For a function of a plain array of raw rows. Where X is a `clip_array`, that gets one clip at a time."""
    return np.concatenate([function(clip[None]) for clip in X]) if X.dtype == object else function(X)


def float32_resolves(low: Array | float, high: Array | float) -> Array:
    """Whether float32 places every value of each range to within 1e-5 of its width."""
    largest, width = np.maximum(np.abs(low), np.abs(high)), np.subtract(high, low)
    fine_enough = (largest * 2.0**-24 <= 1e-5 * width) & (width > 1e-25)
    return (largest < 1e25) & (fine_enough | (width == 0))
