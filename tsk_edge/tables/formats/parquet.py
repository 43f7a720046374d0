"""Parquet files, through pyarrow."""

from typing import IO, Any

import numpy as np

from tsk_edge.errors import needs_extra, quote, require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.tables.formats.contents import Contents, enforce_cells, of_columns


def _values(column: Any) -> Array:
    """Numbers with NaN for null, or else the cells as a CSV file would hold them."""
    from pyarrow import float64, types

    if types.is_decimal(column.type):
        return column.cast(float64()).to_numpy()
    if types.is_floating(column.type) or (types.is_integer(column.type) and not column.null_count):
        return column.to_numpy()
    return np.array(["" if cell is None else str(cell) for cell in column.to_pylist()], object)


def read_parquet(stream: IO[bytes], source: str) -> Contents:
    with needs_extra("formats"):
        from pyarrow import parquet, types

    file = parquet.ParquetFile(stream)
    enforce_cells(file.metadata.num_rows * file.metadata.num_columns, source)
    for field in file.schema_arrow:
        require(not types.is_nested(field.type), f"{source}: column {quote(field.name)} holds lists or records")
    table = file.read(use_threads=False)
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    # Parquet itself forgets that a column of numbers was a category.
    noted = (table.schema.pandas_metadata or {}).get("columns", [])
    categories = {column["field_name"] for column in noted if column["pandas_type"] == "categorical"}
    return of_columns(list(zip(names, map(_values, table.columns), strict=True)), (), frozenset(categories))
