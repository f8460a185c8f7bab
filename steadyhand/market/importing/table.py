"""A file of any supported kind as a grid of text, with the row numbers that the user sees."""

import csv
import io
import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import dataset, feather, parquet

from steadyhand.errors import UserError
from steadyhand.market.importing.times import looks_like_time
from steadyhand.market.unpacking import MOST_ROWS, read_unpacked

MOST_COLUMNS = 500
_BATCH = 5_000
Record = tuple[int, Sequence[str]]


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    path: Path
    cells: pd.DataFrame
    """The text is trimmed and indexed by row number, without empty rows. Names that are not in a row are row 0."""
    decimal_point: bool
    """It is true if 1.234 is surely a fraction: the numbers were typed, or commas separate the cells."""

    def at(self, row: object) -> str:
        return f"{self.path}, row {row}"


def read_table(path: Path) -> Table:
    content = read_unpacked(path, "Split it, and import the parts in turn.")
    try:
        if content.startswith((b"PAR1", b"ARROW1", b"FEA1")):
            return Table(path, _arrow_cells(path, content), decimal_point=True)
        if content.count(b"\n") > MOST_ROWS + 1 and not content[:1000].lstrip().startswith((b"[", b"{")):
            raise _too_many_cells(path)
        text = unicodedata.normalize("NFKC", content.decode(json.detect_encoding(content), "replace"))
        if "\0" in text[:4096]:
            raise UserError(f"{path} is not CSV, JSON, feather or parquet. Save it as CSV.")
        if text[:1000].lstrip().startswith(("[[", "[\n", "[\r", "[ ", "[]", "[{", "{")):
            return Table(path, _cells(path, _json_records(text)), decimal_point=True)
        delimiter = _delimiter(text)
        return Table(path, _cells(path, _csv_records(text, delimiter)), decimal_point=delimiter == ",")
    except (ValueError, OSError, RuntimeError, pa.ArrowException) as error:
        raise UserError(f"Cannot read {path}: {error}.") from None


def _delimiter(text: str) -> str:
    """Pick the delimiter that sets a time apart in most rows. A comma comes late, since it may be a decimal mark."""
    lines = [line for line in text[:200_000].splitlines() if line.strip()][:100]

    def evidence(delimiter: str) -> tuple[int, int]:
        rows = [[cell.strip(" \t\"'=") for cell in line.split(delimiter)] for line in lines]
        timed = sum(len(row) > 1 and any(map(looks_like_time, row[:4])) for row in rows)
        # Spaces also occur inside dates, so they separate cells only where nothing else does.
        split = sum(len(row) > 1 for row in rows)
        return (0, min(timed, len(lines) // 2)) if delimiter == " " else (timed * (2 * split > len(lines)), split)

    return max(("\t", ";", "|", ",", " "), key=evidence)


def _csv_records(text: str, delimiter: str) -> Iterator[Record]:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")  # StringIO would take four bytes a character
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    row, width = 1, 2
    try:
        for cells in reader:
            if reader.line_num > row and (reader.line_num > row + 20 or _swallows_a_row(cells, delimiter, width)):
                raise csv.Error("a quotation mark is not closed")
            yield row, cells
            row, width = reader.line_num + 1, max(2, len(cells))
    except csv.Error as error:
        raise ValueError(f"row {row}: {error}") from None


def _swallows_a_row(cells: list[str], delimiter: str, width: int) -> bool:
    later_lines = (line.split(delimiter) for cell in cells for line in cell.splitlines()[1:])
    return any(len(line) >= width and any(map(looks_like_time, line)) for line in later_lines)


def _json_records(text: str) -> Iterator[Record]:
    """Return a list or an object for each bar, however an API or pandas wrapped them."""
    try:
        document = json.loads(text, parse_float=str, parse_int=str)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        document = json.loads(f"[{','.join(filter(str.strip, text.splitlines()))}]", parse_float=str, parse_int=str)
    names, rows = _unwrapped(document)
    yield 0, names
    for number, row in enumerate(rows, 1):
        cells = [row.get(name) for name in names] if isinstance(row, dict) else row
        if not isinstance(cells, list):
            raise ValueError(f"row {number} is neither a list nor an object")
        yield number, ["" if cell is None or isinstance(cell, dict | list) else str(cell) for cell in cells]


def _unwrapped(document: object) -> tuple[list[str], Sequence[object]]:
    if isinstance(document, list):
        return list(dict.fromkeys(name for row in document if isinstance(row, dict) for name in row)), document
    if not isinstance(document, dict):
        return [], []
    match document:
        case {"columns": list(names), "index": list(index), "data": list(rows)}:
            frame = pd.DataFrame(rows, index, list(map(str, names)), dtype=object).reset_index()
            return list(frame.columns), frame.to_numpy().tolist()
        case {"columns": list(names), "data": list(rows)}:
            return list(map(str, names)), rows
        case {"schema": dict(), "data": list(rows)}:
            return _unwrapped(rows)
    inner = {name: part for name, part in document.items() if part and isinstance(part, dict | list)}
    columns = {name: list(part.values() if isinstance(part, dict) else part) for name, part in inner.items()}
    if len(columns) > 1 and not any(isinstance(column[0], dict | list) for column in columns.values()):
        frame = pd.DataFrame(inner, dtype=object)
        frame = (frame.T if all(map(looks_like_time, inner)) else frame).reset_index()
        return list(frame.columns), frame.to_numpy().tolist()
    found = [table for table in map(_unwrapped, inner.values()) if table[1] and isinstance(table[1][0], dict | list)]
    if len(found) > 1:
        raise ValueError("it holds several tables; save the one that you want in a file of its own")
    return found[0] if found else ([], [])


def _arrow_cells(path: Path, content: bytes) -> pd.DataFrame:
    if content.startswith(b"PAR1"):
        file = parquet.ParquetFile(pa.BufferReader(content))
        _limit(path, file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
    else:
        if content.startswith(b"ARROW1"):  # It may be compressed, so it is counted before it is unpacked.
            _limit(path, dataset.IpcFileFormat().make_fragment(pa.py_buffer(content)).count_rows(), 0)
        table = feather.read_table(pa.BufferReader(content))
        _limit(path, table.num_rows, table.num_columns)
    columns = [
        pa.chunked_array([[field.name], *column.cast(pa.string()).chunks], pa.string()).to_pandas().fillna("")
        for field, column in zip(table.schema, table.columns, strict=True)
        if not pa.types.is_nested(field.type)
    ]
    return pd.DataFrame(dict(enumerate(columns)))


def _cells(path: Path, records: Iterable[Record]) -> pd.DataFrame:
    filled = (record for record in records if any(record[1]))
    parts: list[pd.DataFrame] = []
    while batch := list(islice(filled, _BATCH)):
        numbers, rows = zip(*batch, strict=True)
        _limit(path, _BATCH * len(parts) + len(rows), max(map(len, rows)))
        columns = enumerate(zip_longest(*rows, fillvalue=""))
        parts.append(pd.DataFrame({at: pd.array(cells, "str") for at, cells in columns}, index=list(numbers)))
    if not parts:
        raise UserError(f"{path} holds no rows.")
    padded = pd.concat(parts).fillna("")
    cells = pd.DataFrame({at: _trimmed(column) for at, column in padded.items()})
    return cells[cells.ne("").any(axis=1)]


def _trimmed(column: "pd.Series[str]") -> "pd.Series[str]":
    """Strip the ="1" or '1 with which spreadsheets keep a number as text. Quotation marks around words stay."""
    column = column.str.strip(" \t\ufeff\u200b\x1a")
    bare = column.str.strip(" \t\"'=")
    if bare.equals(column):
        return column
    return bare.mask(bare.str.contains(r"[^\d\s]{2} [^\d\s]{2}"), column)


def _limit(path: Path, rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS:
        raise _too_many_cells(path)


def _too_many_cells(path: Path) -> UserError:
    return UserError(f"{path} has more than {MOST_ROWS:,} rows or {MOST_COLUMNS} columns. Split it.")
