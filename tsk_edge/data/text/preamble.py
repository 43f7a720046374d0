"""What stands above the names: small tables of settings, and headings that span several columns."""

from itertools import pairwise

from tsk_edge.data.text.sample import Columns, Row
from tsk_edge.rulebase.names import name_key

_MOST_SETTINGS = 8  # rows of numbers in a preamble


def is_full(row: Row, width: int) -> bool:
    """A title is not, even when a spreadsheet pads it with separators."""
    filled = sum(map(bool, row.cells))
    return row.width >= width - 1 and (filled > max(1, width // 2) or row.width >= width >= filled >= width - 1)


def _are_distinct(names: list[str]) -> bool:
    return len(set(filter(None, names))) == len(list(filter(None, names)))


def end_of_settings(rows: list[Row], columns: Columns, wanted: set[str]) -> int:
    """Settings can look like data. They end at new names that are set apart from them, or that the caller knows."""
    end, n_settings, seen, is_known = 0, 0, list[list[str]](), False
    for index, row in enumerate(rows[:-1]):
        values, words = columns.values_and_words(row.cells)
        holds_wanted = is_full(row, columns.width) and row.holds_most_of(wanted)
        if values or not words or not is_full(row, columns.width):
            n_settings += bool(values)
            if n_settings > _MOST_SETTINGS or holds_wanted:
                break
            continue
        above = rows[index - 1]
        is_set_apart = above.last_line + 1 < row.line or not is_full(above, columns.width)
        are_new_names = seen and is_set_apart and row.cells not in seen and _are_distinct(row.cells)
        if holds_wanted and (are_new_names or not is_known):
            end, is_known = index, True
        elif n_settings and are_new_names and not is_known:
            end = index
        seen.append(row.cells)
    return end


def _joined_names(upper: Row, lower: Row, columns: Columns, wanted: set[str]) -> list[str] | None:
    """None unless each row needs the other to tell the columns apart."""
    headings, parts = ((row.cells + [""] * columns.width)[: columns.width] for row in (upper, lower))
    spread = headings[:1]
    for heading in headings[1:]:
        spread.append(heading or spread[-1])
    names = [f"{heading} {part}".strip() for heading, part in zip(spread, parts, strict=True)]
    is_needed = (
        not _are_distinct(parts)
        or not all(parts[1:])
        or (wanted - set(map(name_key, parts))) & set(map(name_key, names))
    )
    # A heading does not show where it ends. It has ended before a name that the caller knows alone.
    alone = wanted - set(map(name_key, names))
    names = [part if name_key(part) in alone else name for part, name in zip(parts, names, strict=True)]
    are_all_named = all(heading or part for heading, part in zip(headings[1:], parts[1:], strict=True))
    is_spanning = len(set(spread)) > 1 and not _are_distinct(spread)
    return names if is_needed and are_all_named and is_spanning and _are_distinct(names) else None


def with_headings_joined(rows: list[Row], columns: Columns, wanted: set[str]) -> list[Row]:
    """A merged cell "accel" above "x" and "y" gives one row, with the names "accel x" and "accel y"."""
    for index, (upper, lower) in enumerate(pairwise(rows[: len(rows) // 2 + 1])):
        (upper_values, upper_words), (values, words) = (columns.values_and_words(row.cells) for row in (upper, lower))
        if values and not words and is_full(lower, columns.width):
            break
        if upper_words and words and not upper_values and not values and upper.last_line + 1 == lower.line:
            names = _joined_names(upper, lower, columns, wanted)
            if names and max(upper.width, lower.width) == columns.width:
                return [*rows[:index], Row(upper.line, lower.last_line, names), *rows[index + 2 :]]
    return rows
