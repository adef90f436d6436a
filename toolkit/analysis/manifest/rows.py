"""The rows of a manifest, from JSON or from a table, with their keys as they were written."""

from __future__ import annotations

import csv
import json
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from toolkit.errors import InputError, require
from toolkit.io.typed_text import field_name

COLUMNS = {  # each with the names that data sets give it, best first
    "audio": (
        "audio", "audio_filepath", "audio_path", "file_name", "filename", "path", "file", "wav", "user_audio"
    ),
    "agent": ("agent_audio",),
    "text": ("text", "transcript", "transcription", "sentence", "normalized_text"),
    "speech_end": ("speech_end", "speech_end_s", "speech_end_seconds"),
    "conversation": ("conversation", "conversation_id"),
    "expect": ("expect", "expected"),
    "expect_calls": ("expect_calls", "expected_calls", "expect_call", "expected_call", "expected_tool_calls"),
    "language": ("language", "lang", "locale", "source_lang"),
    **{name: (name,) for name in ("kind", "onset", "until", "offset", "duration", "channel", "words")},
    **{name: (name,) for name in ("typed", "goal", "facts", "script", "repeat")},
}  # fmt: skip
AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".webm", ".aiff", ".aif", ".caf")
DELIMITERS = ",;\t|"
UNQUOTED = "\t|"  # corpora that use these leave a sentence's quotes as they are
MAX_TITLE_LINES = 50
COLUMN_OF = {name: column for column, names in COLUMNS.items() for name in names}

_TOTAL = re.compile(
    r"(?i)(?:(?:grand |sub-? ?)?totals?|sum|summe|gesamt|average|mean)[.:]?(?:\t[\d=][^\t]*)*"
)

Rows: TypeAlias = list[tuple[int, dict[str, Any]]]  # with the line that each begins on
log = logging.getLogger(__name__)


def is_audio(name: object) -> bool:
    return isinstance(name, str) and name.strip().lower().endswith(AUDIO_SUFFIXES)


def read_rows(text: str) -> Rows:
    text = re.sub(r"(?m)^```\w* *$", "", text)  # Markdown's fences, which come along with a paste
    if re.match(r"(\s*(#|//).*\n)*+\s*(\{|\[\s*[{\]])", text):
        return json_rows(text)
    lines = re.findall(r".*\n", text + "\n")
    if header := _find_header(lines):
        return _table_rows(lines, header)
    require(
        "|" in text.lstrip().partition("\n")[0],
        "it has no header with an 'audio' column or a 'text' column, and is neither JSON Lines nor audio",
    )
    return _ljspeech_rows(lines)


def json_rows(text: str) -> Rows:
    """Objects one after another or in a list, each on any number of lines."""
    decoder = json.JSONDecoder(object_pairs_hook=once_each, strict=False)
    between = re.compile(r"(?:[\s,\[\]]+|(?:#|//).*)*+")
    rows, position, counted, line = [], 0, 0, 1
    while (gap := between.match(text, position)) and (position := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, position), position
        try:
            record, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(f"line {line} is not valid JSON ({error.msg})") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"line {line}: {error}") from error
        require(isinstance(record, dict), f"line {line} is not a JSON object")
        rows.append((line, record))
    return rows


def once_each(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for key, value in pairs:
        require(row.setdefault(key, value) is value, f"{key!r} is given twice")
    return row


def _ljspeech_rows(lines: list[str]) -> Rows:
    """`id|text|text as spoken`, with no header and no quoting."""
    split = enumerate(([cell.strip() for cell in line.split("|") if cell.strip()] for line in lines), 1)
    return [(n, {"audio": cells[0], "text": cells[-1] if cells[1:] else None}) for n, cells in split if cells]


class _Header(NamedTuple):
    """A line as it would be read if it were the header."""

    line: int
    delimiter: str
    cells: list[str]

    @classmethod
    def of(cls, line: int, text: str) -> _Header:
        text = text[: csv.field_size_limit()]
        splits = {d: next(csv.reader([text], delimiter=d, skipinitialspace=True)) for d in DELIMITERS}
        delimiter = max(splits, key=lambda d: len(splits[d]))
        return cls(line, delimiter, [cell.strip() for cell in splits[delimiter]])

    @property
    def columns(self) -> set[str]:
        return {COLUMN_OF[name] for name in map(field_name, self.cells) if name in COLUMN_OF}

    def continues(self, above: _Header) -> bool:
        """Whether it may be just the next row of a table."""
        return above.line + 1 == self.line and 1 < sum(map(bool, self.cells)) <= sum(map(bool, above.cells))


def _find_header(lines: list[str]) -> _Header | None:
    """The first line that names audio, text or a goal, unless a later one stands over recordings."""
    written = ((n, line) for n, line in enumerate(lines, 1) if re.match(r"(?!# )\W*\w", line))
    top = [_Header.of(*each) for each in islice(written, MAX_TITLE_LINES)]
    found = None
    for above, this, below in zip([None, *top], top, [*top[1:], None], strict=False):
        several = len(this.columns) > 1
        is_row = above and this.continues(above) and (found or not several)
        if is_row or not this.columns & {"audio", "text", "goal"}:
            continue
        over_audio = this.cells[1:] and "audio" in this.columns and below and any(map(is_audio, below.cells))
        if over_audio or (several and not found):
            return this
        found = found or this
    return found


def _table_rows(lines: list[str], header: _Header) -> Rows:
    width, names = len(header.cells), list(map(field_name, header.cells))
    for name in COLUMN_OF:
        require(names.count(name) < 2, f"there are two columns named {name!r}")
    sentences = width == 1 and header.columns in ({"text"}, {"goal"})  # whose commas are text
    header = header._replace(delimiter="\t") if sentences else header
    try:
        records = list(_records(lines, header, csv.QUOTE_MINIMAL))
    except InputError:
        if header.delimiter not in UNQUOTED:
            raise
        records = list(_records(lines, header, csv.QUOTE_NONE))
    while records[1:] and _TOTAL.fullmatch("\t".join(filter(None, map(str.strip, records[-1][1])))):
        log.warning("Line %d looks like a spreadsheet's total, and is no clip.", records.pop()[0])
    rows = []
    for line, cells in records:
        comment = re.match(r"#(?!\d)" if len(cells) < width else r"#+\s+\D", lines[line - 1])
        header_again = field_name(cells[0]) == names[0] and list(map(field_name, cells)) == names
        if comment and not is_audio(cells[0]):
            if len(cells) >= width or COLUMN_OF.get(names[0]) == "text":  # it could have been a row
                log.warning("Line %d looks like a comment, and is no clip.", line)
        elif sentences or not header_again:
            require(
                not "".join(cells[width:]).strip(),
                f"line {line} has more cells than the header; put quotes round any with {header.delimiter!r}",
            )
            rows.append((line, dict(zip(header.cells, cells, strict=False))))
    return rows


def _records(lines: list[str], header: _Header, quoting: Any) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row that has any, with its line. No quote may swallow other rows or cells."""
    delimiter, width, start = header.delimiter, len(header.cells), header.line
    bare = delimiter in UNQUOTED
    reader = csv.reader(
        lines[start:], delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=bare
    )
    with suppress(csv.Error):
        for cells in reader:
            taken = lines[start : header.line + reader.line_num]
            first, *rest = (line.split(delimiter) for line in taken)
            named = any(map(is_audio, first))
            rows = any(any(map(is_audio, row)) if named else len(row) == width > 1 for row in rest)
            unclosed = "\n" in "".join(cells) and "".join(taken).count('"') % 2
            if rows or unclosed or (bare and 0 < len(cells) < len(first) == width):
                break
            if "".join(cells).strip():
                yield start + 1, cells
            start += len(taken)
    require(start == len(lines), f"line {start + 1} may have a quote that is not closed")
