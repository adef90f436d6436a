"""Text files as people, Windows and spreadsheets save them, and the values typed in them."""

from __future__ import annotations

import codecs
import math
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from toolkit.errors import InputError, require
from toolkit.streams.output import cause, one_line

MAX_BYTES = 2**27
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    """A file's text with plain line ends. It is UTF-8, or else as its byte-order mark says."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        require(len(data) <= MAX_BYTES, f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        text = re.sub(r"\r+\n?", "\n", _decode(data)).replace("\ufeff", "").rstrip("\x1a")
        require("\0" not in text, "it is not UTF-8 text")
        require(text.strip(), "it is empty")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {one_line(path)}: {cause(error)}.") from error
    return text


def _decode(data: bytes) -> str:
    try:
        return data.decode(next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8"))
    except UnicodeDecodeError as error:  # a guessed code page would silently change paths and words
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text; save the file as UTF-8") from error


def field_name(text: object) -> str:
    """`Speech End`, `speech-end` and `speechEnd` are all `speech_end`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", str(text)))
    return "_".join(re.findall(r"[^\W_]+", spaced.lower()))


def unique_fields(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """A mapping by `field_name`, in which no value silently replaces another."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        require(fields.setdefault(field_name(key), value) is value, f"{key!r} is given twice")
    return fields


def number(value: object, name: str) -> float:
    """A finite number. As text it may have a decimal comma."""
    text = unicodedata.normalize("NFKC", str(value)).strip().lstrip("'").replace(",", ".")
    try:
        result = float(text)
    except ValueError:
        result = math.nan
    require(math.isfinite(result), f"{name} must be a number, not {str(value)[:40]!r}")
    return result
