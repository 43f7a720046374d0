"""Parquet files, through pyarrow."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from tsk_edge.data.formats.contents import Contents, enforce_cells, of_columns
from tsk_edge.errors import needs_extra
from tsk_edge.rulebase.arrays import Array


def _text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if cell is None else str(cell)


def _values(column: Any) -> Array:
    """Numbers with NaN for null, durations in seconds, or else the cells as a CSV file would hold them."""
    from pyarrow import float64, string, timestamp, types

    if types.is_decimal(column.type):
        return column.cast(float64()).to_numpy()
    if types.is_duration(column.type):
        return column.to_numpy() / np.timedelta64(1, "s")
    if types.is_floating(column.type) or (types.is_integer(column.type) and not column.null_count):
        return column.to_numpy()
    if types.is_timestamp(column.type):
        column = column.cast(timestamp(column.type.unit))  # in UTC
    if types.is_temporal(column.type):
        column = column.cast(string())  # Python's own times hold no nanoseconds
    return np.array(list(map(_text, column.to_pylist())), object)


def _items(column: Any) -> list[Any]:
    """A column of lists of one length, such as spectra, as a column for each place. Otherwise none."""
    from pyarrow import compute, types

    is_list = types.is_list(column.type) or types.is_large_list(column.type) or types.is_fixed_size_list(column.type)
    if not is_list or types.is_nested(column.type.value_type):
        return []
    lengths = compute.list_value_length(column).drop_null().unique().to_pylist()
    return [compute.list_element(column, place) for place in range(lengths[0])] if len(lengths) == 1 else []


def _columns(table: Any, extras: set[str]) -> Iterator[tuple[str, Array]]:
    """The names of those that fit no table go into `extras`."""
    from pyarrow import types

    while any(map(types.is_struct, table.schema.types)):
        table = table.flatten()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if items := _items(column):
            yield from ((f"{name}_{place}", _values(item)) for place, item in enumerate(items, 1))
        elif types.is_nested(column.type):
            extras.add(name)
            yield name, np.full(len(column), "", object)
        else:
            yield "" if name.startswith("__index_level_") else name, _values(column)


def read_parquet(stream: IO[bytes], source: str) -> Contents:
    with needs_extra("formats"):
        from pyarrow import parquet, types

    file = parquet.ParquetFile(stream)
    groups = [file.metadata.row_group(group) for group in range(file.metadata.num_row_groups)]
    enforce_cells(sum(group.column(c).num_values for group in groups for c in range(group.num_columns)), source)
    table = file.read(use_threads=False)
    # Parquet itself forgets the index, and that a column of numbers was a category. An index of times is the clock.
    noted = table.schema.pandas_metadata or {}
    categories = {column["field_name"] for column in noted.get("columns", []) if column["pandas_type"] == "categorical"}
    index = [field for field in table.schema if field.name in noted.get("index_columns", [])]
    extras = {field.name for field in index if not types.is_temporal(field.type)}
    columns = list(_columns(table, extras))
    return of_columns(columns, (), frozenset(categories), extras)
