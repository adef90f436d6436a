"""Text files as people, Windows and spreadsheets save them, and the values typed in them."""

from __future__ import annotations

import functools
import json
import math
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from toolkit.errors import InputError, require
from toolkit.io.output import cause, one_line

MAX_BYTES = 2**31


def read_text(path: Path, may_be_blank: bool = False) -> str:
    """A file's text with plain line ends. Only Unicode is read: a guessed code page would change words."""
    try:
        require(not path.is_char_device(), "it is a device, not a file")
        require(path.stat().st_size <= MAX_BYTES, f"it is larger than the limit of {MAX_BYTES >> 30} GiB")
        data = path.read_bytes()
        text = re.sub(r"\r+\n?", "\n", data.decode(json.detect_encoding(data)))
        text = text.replace("\ufeff", "").rstrip("\x1a")
        require("\0" not in text, "it is not UTF-8 text")
        require(may_be_blank or text.strip(), "it is empty")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        remedy = f"line {line} is not UTF-8 text; save the file as UTF-8"
        raise InputError(f"Cannot read {one_line(path)}: {remedy}.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {one_line(path)}: {cause(error)}.") from error
    return text


@functools.lru_cache(maxsize=1024, typed=True)  # each row of a manifest has the same keys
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
