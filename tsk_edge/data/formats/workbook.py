"""Excel and OpenDocument workbooks, through calamine. A sheet is then read as the text that it shows."""

from collections.abc import Iterator
from typing import IO, Any

from tsk_edge.errors import listing, needs_extra, quote, require, suggest

WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def read_sheet(stream: IO[bytes], source: str, name: str | None) -> Iterator[list[str]]:
    with needs_extra("formats"):
        from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    workbook = CalamineWorkbook.from_filelike(stream)
    if name is None:
        names = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
    else:
        names = [other for other in workbook.sheet_names if other.casefold() == name.casefold()]
        require(names, f"{source} has no sheet {quote(name)}; {suggest(name, workbook.sheet_names)}")
    sheets = [sheet for sheet in map(workbook.get_sheet_by_name, names) if sheet.height]
    require(sheets, f"{source} is empty")
    require(len(sheets) == 1, f"{source} has the sheets {listing([s.name for s in sheets])}; choose one with --sheet")
    return (list(map(_text, row)) for row in sheets[0].iter_rows())
