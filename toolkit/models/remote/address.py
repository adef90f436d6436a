"""A server's address, as the user gave it and as it may be shown."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode, urlsplit

from toolkit.errors import InputError, require


def address(url: str, schemes: tuple[str, str], path: str, query: Mapping[str, object] | None = None) -> str:
    """Check `url`, and fill in `path` and `query` where it has none of its own."""
    wrong = f"a server's address looks like {schemes[0]}://HOST:PORT{path} (or {schemes[1]}://)"
    try:
        parts = urlsplit(url)
        require(parts.scheme in schemes and parts.hostname and parts.port != 0 and url.isprintable(), wrong)
    except ValueError as error:
        raise InputError(wrong) from error
    values = {**(query or {}), **dict(parse_qsl(parts.query, keep_blank_values=True))}
    return parts._replace(path=parts.path.rstrip("/") or path, query=urlencode(values), fragment="").geturl()


def public(url: str) -> str:
    """For messages and traces: without the password and the query, which may hold a token."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
