"""The one reader of users' tables: files, globs and DataFrames, as blocks of rows."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config.reading import Reading, is_frame
from ldri_tf.errors import InputError, examples, quote, suggest
from ldri_tf.io import files, stored, text_blocks
from ldri_tf.io.column_formats import Frame, Parquet
from ldri_tf.io.formats import Format, Span, naming_damage, plain_name
from ldri_tf.io.text_formats import HEAD_BYTES, Delimited, JsonLines, Text

MAX_CELL_BYTES = 1 << 18
MALFORMED = "not a whole row (wrong number of cells, or broken JSON)"


class Piece(NamedTuple):
    """What one worker reads: a span of one file."""

    file: Format
    span: Span


class Fault(NamedTuple):
    """The rows of a block whose cell in one column cannot be used, and what to do about it."""

    rows: np.ndarray
    column: str
    problem: str
    remedy: str


class Table:
    """Files or DataFrames with the same columns, in any order and spelling.

    Args:
        sources: Paths, globs, folders, URIs or DataFrames.
        required: Columns that every file must have.
        optional: Columns to read where a file has them; None reads them all.
    """

    def __init__(
        self,
        sources: Sequence[Any],
        reading: Reading,
        required: Sequence[str],
        optional: Sequence[str] | None = (),
    ) -> None:
        found = [one for s in sources for one in ([s] if is_frame(s) else files.expand(files.absolute(s)))]
        self.sources = list({id(s) if is_frame(s) else s: s for s in found}.values())
        self.reading = Reading(**{name: getattr(reading, name) for name in Reading.model_fields})
        self.required, self.optional = list(dict.fromkeys(required)), optional
        self._settled: dict[tuple[str, str], Any] = {}

    @property
    def name(self) -> str:
        first = "the DataFrame" if is_frame(self.sources[0]) else self.sources[0]
        return first + (f" and {len(self.sources) - 1} more" if len(self.sources) > 1 else "")

    def open(self, source: Any) -> Format:
        """Read one file's header, and check that it has the required columns."""
        file = _open_format(source, self.reading, self.required)
        for name in self.required:
            if _match(name, file) is None:
                hint = " If its cells are split by another character, set `delimiter`." * (len(file.columns) == 1)
                raise InputError(
                    f"{file.name} has no column {quote(name)}.{suggest(name, file.columns)} "
                    f"Its columns are {examples(file.columns, 40)}. Name one of them, or add the column.{hint}"
                )
        return file

    def pieces(self, source: Any) -> list[Piece]:
        file = self.open(source)
        with naming_damage(file.name):
            return [Piece(file, span) for span in file.spans()]

    def read(self, piece: Piece, small: bool = False) -> Iterator["Block"]:
        file, columns = piece.file, piece.file.columns
        if self.optional is not None:
            matches = (_match(name, file) for name in [*self.required, *self.optional])
            columns = list(dict.fromkeys(name for name in matches if name is not None))
        with naming_damage(file.name):
            for rows in file.read(piece.span, columns, small):
                yield Block(self, file, rows.cells, rows.numbers, rows.malformed)

    def named_blocks(self, number: int, piece: Piece) -> Iterator[tuple[str, "Block"]]:
        """The blocks of a piece of source `number`, named so that they sort in order, however workers are scheduled."""
        return ((f"{number:06}-{piece.span.first_row:011}-{n:05}", block) for n, block in enumerate(self.read(piece)))

    def blocks(self, small: bool = False) -> Iterator["Block"]:
        """Every row, in order."""
        for source in self.sources:
            yield from self.read(Piece(self.open(source), Span()), small)

    def stamps(self) -> list[str]:
        """For each source, text that changes when it does."""
        return [self._digest(source) if is_frame(source) else files.stamp(source) for source in self.sources]

    def _digest(self, frame: Any) -> str:
        digest = hashlib.sha256()
        for block in self.read(Piece(self.open(frame), Span())):
            digest.update(stored.to_bytes(block.cells))
        return digest.hexdigest()

    def settle(self, column: str, decide: Callable[[pa.Array], Any]) -> Any:
        """The first answer that `decide` gives for any block of a column, or None.

        A convention such as day-before-month holds for a whole table, and the cell that shows it
        may be in another file.
        """
        key = column, decide.__name__
        if key not in self._settled:
            answers = (decide(block.text(column)) for block in self.blocks(small=True) if column in block)
            self._settled[key] = next((answer for answer in answers if answer is not None), None)
        return self._settled[key]


@dataclass
class Block:
    """Consecutive rows of one file."""

    table: Table
    file: Format
    cells: pa.Table
    numbers: np.ndarray
    malformed: list[tuple[int, str]]

    def __len__(self) -> int:
        return len(self.numbers)

    def __contains__(self, column: str) -> bool:
        return _match(column, self.file) in self.cells.column_names

    def column(self, name: str) -> pa.Array:
        """A column in the file's own type."""
        chunks = self.cells[_match(name, self.file)]
        values = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values

    def text(self, name: str) -> pa.Array:
        """A column as trimmed text, with "" for a gap and a list's values joined."""
        values = self.column(name)
        try:
            if is_list(values.type):
                values = pc.binary_join(values.cast(pa.list_(pa.string())), self.table.reading.separators[0])
            if pa.types.is_floating(values.type):
                values = _float_text(values)
            text = values.cast(pa.string()).fill_null("")
        except pa.ArrowException:
            raise InputError(
                f"{self.file.name}, column {quote(name)}: cells of type {quote(values.type)} cannot be read. "
                "Store text, numbers or flat lists."
            ) from None
        too_long = pc.binary_length(text).to_numpy() > MAX_CELL_BYTES
        self.refuse(Fault(too_long, name, f"is over the limit of {MAX_CELL_BYTES >> 10} KiB for a cell", "Shorten it"))
        return pc.ascii_trim_whitespace(text)

    def refuse(self, *faults: Fault) -> None:
        """Stop at the first faulty cell, if there is one."""
        for fault in faults:
            if fault.rows.any():
                self.fail(int(fault.rows.argmax()), fault.column, fault.problem, fault.remedy)

    def refuse_rows(self, fault: Fault) -> None:
        """`refuse`, naming the block's other faulty rows too."""
        numbers = self.numbers[fault.rows]
        listed = ", ".join(map(str, numbers[:10])) + (f" and {len(numbers) - 10:,} more" if len(numbers) > 10 else "")
        self.refuse(fault._replace(remedy=f"{fault.remedy}; mend row{'s' * (len(numbers) > 1)} {listed}"))

    def fail(self, index: int, column: str, problem: str, remedy: str) -> NoReturn:
        value = self.column(column)[index].as_py()
        where = f"{self.file.name}, row {self.numbers[index]}, column {quote(column)}"
        raise InputError(f"{where}: {quote('' if value is None else value)} {problem}. {remedy}.")

    def refuse_malformed(self) -> None:
        for number, line in self.malformed:
            raise InputError(
                f"{self.file.name}, row {number}: {quote(line)} is {MALFORMED}. "
                "Mend or remove it; a cell that holds the delimiter needs double quotes."
            )


def _open_format(source: Any, reading: Reading, wanted: Sequence[str]) -> Format:
    """Read a file's header. The `wanted` names tell it from title lines above it."""
    if is_frame(source):
        return Frame(source)
    with naming_damage(source), text_blocks.open_bytes(source) as stream:
        head = stream.read(HEAD_BYTES)
    if head.startswith(b"PAR1"):
        return Parquet(source)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{source} is a workbook or an archive. Save the sheet as CSV.")
    if head.startswith(b"\x1f\x8b"):
        raise InputError(f"{source} is gzip data. Add .gz to its name.")
    text = Text(source, reading, head)
    return JsonLines(text) if text.head.lstrip().startswith((b"{", b"[")) else Delimited(text, reading, wanted)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _float_text(values: pa.Array) -> pa.Array:
    """Floats as text; whole ones in full, where Arrow would write 1e+10."""
    numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
    whole = (np.abs(numbers) < 2**53) & (numbers == np.round(numbers))
    digits = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
    return pc.if_else(np.isnan(numbers), "", pc.if_else(whole, digits, values.cast(pa.string())))


def _match(name: str, file: Format) -> str | None:
    """The file's own spelling of a column name."""
    if name in file.columns and name + " " not in file.columns:
        return name
    matches = [column for column in file.columns if plain_name(column) == plain_name(name)]
    if len(matches) > 1:
        raise InputError(
            f"{file.name} has several columns that read as {quote(name)}: {examples(matches)}. Rename one."
        )
    return matches[0] if matches else None
