"""A server's address, checked and completed."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode, urlsplit

from toolkit.errors import InputError, require
from toolkit.redaction import remember


def address(url: str, schemes: tuple[str, str], path: str, query: Mapping[str, object] | None = None) -> str:
    """Check `url`, and fill in `path` and `query` where it has none of its own."""
    remember(url)
    wrong = f"a server's address looks like {schemes[0]}://HOST:PORT{path} (or {schemes[1]}://)"
    try:
        parts = urlsplit(url)
        require(parts.scheme in schemes and parts.hostname and parts.port != 0 and url.isprintable(), wrong)
    except ValueError as error:
        raise InputError(wrong) from error
    values = {**(query or {}), **dict(parse_qsl(parts.query, keep_blank_values=True))}
    return parts._replace(path=parts.path.rstrip("/") or path, query=urlencode(values), fragment="").geturl()
