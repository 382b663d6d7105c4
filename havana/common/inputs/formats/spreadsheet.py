"""Workbooks (.xlsx, .xls, .ods), whose sheets are read as rows of text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, time, timedelta

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetVisibleEnum

from havana.common.inputs.columns import match_columns
from havana.common.inputs.formats.header import MAX_TITLE_ROWS, Row, detect_table_layout
from havana.common.inputs.input_file import InputFile, UnsupportedFormatError
from havana.common.inputs.layout import SAMPLE_ROWS, InputOptions, Layout, contains_times

MIN_CHECKIN_FIELDS = 3  # a sheet of notes or daily totals may hold dates, but in fewer columns
MAX_EXACT_NUMBER = 10**15  # a spreadsheet keeps 15 digits


def detect_layouts(file: InputFile, options: InputOptions) -> tuple[dict[str, Layout], int]:
    """Return the layout of each visible sheet that has content, and the number of hidden sheets."""
    sheets, hidden_count = read_visible_sheets(file, MAX_TITLE_ROWS + SAMPLE_ROWS)
    layouts = {}
    for name, rows in sheets.items():
        layout = replace(detect_table_layout({"": rows}, options), format="sheet", title="spreadsheet")
        wide_rows = [" ".join(row) if sum(map(bool, row)) >= MIN_CHECKIN_FIELDS else "" for row in rows if any(row)]
        layout = match_columns(file, layout, options)
        layouts[name] = replace(layout, contains_times=contains_times(wide_rows, layout.has_known_header))
    return layouts or {"": Layout("sheet", "spreadsheet", (), contains_times=False)}, hidden_count


def read_visible_sheets(file: InputFile, row_limit: int | None = None) -> tuple[dict[str, list[Row]], int]:
    """Return the first `row_limit` rows of each visible sheet that has any, and the number of hidden sheets."""
    with _open_workbook(file) as workbook:
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {
            name: list(_read_sheet(workbook.get_sheet_by_name(name, load_merged_cells=False), row_limit))
            for name in names
        }
        return {name: rows for name, rows in sheets.items() if rows}, len(workbook.sheet_names) - len(names)


def read_numbered_rows(file: InputFile, layout: Layout) -> Iterator[tuple[int, Row]]:
    """Yield every row of the sheet `file.sheet`, the header included, with the number that a spreadsheet shows."""
    with _open_workbook(file) as workbook:
        sheet = workbook.get_sheet_by_name(file.sheet or "", load_merged_cells=False)
        leading_row_count, _ = sheet.start or (0, 0)  # empty, and left out
        yield from enumerate(_read_sheet(sheet), leading_row_count + 1)


@contextmanager
def _open_workbook(file: InputFile) -> Iterator[CalamineWorkbook]:
    try:
        yield CalamineWorkbook.from_filelike(io.BytesIO(file.read_bytes()))
    except PasswordError:
        raise UnsupportedFormatError(file, "a workbook with a password", "Save it without one") from None
    except CalamineError:
        raise UnsupportedFormatError(file, "an office document without a readable sheet") from None


def _read_sheet(sheet: CalamineSheet, row_limit: int | None = None) -> Iterator[Row]:
    rows = sheet.to_python(nrows=row_limit)
    # A time at midnight arrives as a date, which only the rest of its column tells from a real date.
    datetime_indices = {index for row in rows for index, value in enumerate(row) if isinstance(value, datetime)}
    for row in rows:
        yield [_format_cell(value, index in datetime_indices) for index, value in enumerate(row)]


def _format_cell(value: object, is_datetime_column: bool) -> str:
    if isinstance(value, float | int) and not isinstance(value, bool):
        if abs(value) >= MAX_EXACT_NUMBER:
            return f"{value:.5E}"  # validation refuses an id in this form as rounded
        return str(int(value)) if value == int(value) else repr(value)
    if type(value) is date and is_datetime_column:
        return f"{value} 00:00:00"
    if isinstance(value, datetime):  # stored as a fraction of a day, so 12:00 may arrive as 11:59:59.999999
        return (value + timedelta(microseconds=500)).isoformat(" ", "milliseconds")
    if isinstance(value, time):
        return _format_cell(datetime.combine(date.min, value), False).partition(" ")[2]
    return str(value).strip()
