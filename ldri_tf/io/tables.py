"""The one reader of users' tables: any sources with the same columns, as blocks of rows."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ldri_tf.config.reading import Reading
from ldri_tf.errors import InputError, examples, quote, suggest
from ldri_tf.io import stored
from ldri_tf.io.formats import Format, Malformed, Span, as_text, is_list, plain_name, reporting_corruption
from ldri_tf.io.json_lines import JsonLines
from ldri_tf.io.sources import Source, open_sources

MAX_CELL_BYTES = 1 << 18

Inference = Callable[[pa.Array], str | None]
"""From a column's text to a convention that it shows, such as day before month."""


class Piece(NamedTuple):
    """What one worker reads: a span of one source."""

    source: Source
    file: Format
    span: Span = Span()


class Fault(NamedTuple):
    """The rows of a block whose cell in one column cannot be used, and what to do about it."""

    rows: np.ndarray
    column: str
    problem: str
    remedy: str


class Table:
    """Sources with the same columns, in any order and spelling.

    Args:
        sources: Paths, globs, folders, URIs, DataFrames, Arrow streams or `Source`s.
        required: Columns that every file must have. A JSON key need only be in one of the files.
        optional: Columns to read where a file has them; None reads them all.
    """

    def __init__(
        self, sources: Sequence[Any], reading: Reading, required: Sequence[str], optional: Sequence[str] | None = ()
    ) -> None:
        self.sources = open_sources(sources)
        self.reading = Reading(**{name: getattr(reading, name) for name in Reading.model_fields})
        self.required, self.optional = list(dict.fromkeys(required)), optional
        self._conventions: dict[tuple[object, str, Inference], str | None] = {}
        self._json_keys: dict[tuple[str, ...], None] = {}
        self._searched = 0

    @property
    def name(self) -> str:
        return self.sources[0].name + (f" and {len(self.sources) - 1} more" if len(self.sources) > 1 else "")

    def open(self, source: Source) -> Format:
        """Read one source's header, and check that it has the required columns."""
        file = source.open(self.reading, self.required)
        file.partitions = {name: value for name, value in source.partitions.items() if not _match(name, file)}
        file.columns = [*file.columns, *file.partitions]
        if isinstance(file, JsonLines):
            file.keeps_types = self.optional is None
            self._add_omitted_keys(file)
        for name in self.required:
            if _match(name, file) is None:
                known = [*file.columns, *file.nested]
                hint = " For a file without a header, list its `columns`." if file.delimiter else ""
                if len(known) == 1:
                    hint += " If its cells are split by another character, set `delimiter`."
                raise InputError(
                    f"{file.name} has no column {quote(name)}.{suggest(name, known)} "
                    f"Its columns are {examples(known, 40)}. Name one of them, or add the column.{hint}"
                )
        return file

    def _add_omitted_keys(self, file: JsonLines) -> None:
        """Search the table's lines until every wanted key has turned up."""
        self._json_keys |= dict.fromkeys(file.keys)
        search = self._search_keys()
        while self._lacks_keys(file) and (keys := next(search, None)):
            file.add_keys(keys)

    def _search_keys(self) -> Iterator[list[tuple[str, ...]]]:
        """The keys that are known so far, and again after each stretch of the files that were not yet read through."""
        yield list(self._json_keys)
        for source in self.sources[self._searched :]:
            if isinstance(file := source.open(self.reading, self.required), JsonLines):
                for keys in file.keys_by_step():
                    self._json_keys |= dict.fromkeys(keys)
                    yield list(self._json_keys)
            self._searched += 1

    def _lacks_keys(self, file: JsonLines) -> bool:
        return self.optional is None or not all(_match(name, file) for name in [*self.required, *self.optional])

    def pieces(self, source: Source) -> list[Piece]:
        file = self.open(source)
        with reporting_corruption(file.name):
            return [Piece(source, file, span) for span in file.spans()]

    def read(self, piece: Piece, small: bool = False) -> Iterator["Block"]:
        source, file, span = piece
        matches = (_match(name, file) for name in [*self.required, *(self.optional or [])])
        columns = list(dict.fromkeys([*(file.columns if self.optional is None else []), *filter(None, matches)]))
        in_file = [name for name in columns if name not in file.partitions] or file.columns[:1]
        with reporting_corruption(file.name):
            for cells, numbers, malformed, blank in file.read(span, in_file, small):
                for name, value in file.partitions.items():
                    cells = cells.append_column(name, pa.repeat(value, len(cells)))
                yield Block(self, source, file, cells, numbers, malformed, blank)

    def named_blocks(self, number: int, piece: Piece) -> Iterator[tuple[str, "Block"]]:
        """The blocks of a piece of source `number`, named so that they sort in order, however workers are scheduled."""
        return ((f"{number:06}-{piece.span.first_row:011}-{n:05}", block) for n, block in enumerate(self.read(piece)))

    def blocks(self, small: bool = False, sources: Sequence[Source] = ()) -> Iterator["Block"]:
        """Every row, in order: of the whole table, or of some of its sources."""
        for source in sources or self.sources:
            yield from self.read(Piece(source, self.open(source)), small)

    def stamps(self) -> list[str]:
        """For each source, text that changes when it does."""
        return [source.stamp or self._digest(source) for source in self.sources]

    def _digest(self, source: Source) -> str:
        digest = hashlib.sha256()
        for block in self.blocks(sources=[source]):
            digest.update(stored.to_bytes(block.cells))
        return digest.hexdigest()

    def convention(self, source: Source, column: str, infer: Inference) -> str | None:
        """What a file's column shows or, if it shows nothing, what all the other files that do agree on."""
        if shown := self._shown(source, column, infer):
            return shown
        others = {self._shown(other, column, infer) for other in self.sources} - {None}
        return others.pop() if len(others) == 1 else None

    def _shown(self, source: Source, column: str, infer: Inference) -> str | None:
        key = source.uri or id(source), column, infer
        if key not in self._conventions:
            answers = (infer(block.text(column)) for block in self.blocks(True, [source]) if column in block)
            self._conventions[key] = next(filter(None, answers), None)
        return self._conventions[key]


@dataclass
class Block:
    """Consecutive rows of one source, with the lines among them that were malformed or blank."""

    table: Table
    source: Source
    file: Format
    cells: pa.Table
    numbers: np.ndarray
    malformed: Sequence[Malformed]
    blank: int

    def __len__(self) -> int:
        return len(self.numbers)

    def __contains__(self, column: str) -> bool:
        return _match(column, self.file) in self.cells.column_names

    def column(self, name: str) -> pa.Array:
        """A column in the file's own type."""
        values = stored.one_array(self.cells[_match(name, self.file)])
        return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values

    def text(self, name: str) -> pa.Array:
        """A column as trimmed text, with "" for a gap and a list's values joined."""
        values = self.column(name)
        try:
            text = as_text(values)
            if is_list(text.type):
                text = pc.binary_join(text, self.table.reading.separators[0])
        except pa.ArrowException:
            raise InputError(
                f"{self.file.name}, column {quote(name)}: cells of type {quote(values.type)} cannot be read. "
                "Store text, numbers or flat lists, or name a nested field, such as device.category."
            ) from None
        too_long = pc.binary_length(text).to_numpy() > MAX_CELL_BYTES
        self.refuse(Fault(too_long, name, f"is over the limit of {MAX_CELL_BYTES >> 10} KiB for a cell", "Shorten it"))
        return pc.ascii_trim_whitespace(text)

    def convention(self, column: str, infer: Inference) -> str | None:
        return self.table.convention(self.source, column, infer)

    def refuse(self, *faults: Fault) -> None:
        """Stop at the first faulty cell, if there is one."""
        for fault in faults:
            if fault.rows.any():
                self.fail(int(fault.rows.argmax()), fault.column, fault.problem, fault.remedy)

    def refuse_rows(self, fault: Fault) -> None:
        """`refuse`, naming the block's other faulty rows too."""
        numbers = self.numbers[fault.rows]
        listed = ", ".join(map(str, numbers[:10])) + (f" and {len(numbers) - 10:,} more" if len(numbers) > 10 else "")
        self.refuse(fault._replace(remedy=f"{fault.remedy}; mend {'rows' if len(numbers) > 1 else 'row'} {listed}"))

    def fail(self, index: int, column: str, problem: str, remedy: str) -> NoReturn:
        value = self.column(column)[index].as_py()
        where = f"{self.file.name}, row {self.numbers[index]}, column {quote(column)}"
        raise InputError(f"{where}: {quote('' if value is None else value)} {problem}. {remedy}.")

    def refuse_malformed(self) -> None:
        for row, text, problem, remedy in self.malformed:
            raise InputError(f"{self.file.name}, row {row}: {quote(text)} {problem}. {remedy}.")


def _match(name: str, file: Format) -> str | None:
    """The file's own spelling of the name of a column or a nested field."""
    if (name in file.columns and name + " " not in file.columns) or name in file.nested:
        return name
    matches = [column for column in file.columns if plain_name(column) == plain_name(name)]
    matches = matches or [field for field in file.nested if plain_name(field) == plain_name(name)]
    if len(matches) > 1:
        raise InputError(
            f"{file.name} has several columns that read as {quote(name)}: {examples(matches)}. Rename one."
        )
    return matches[0] if matches else None
