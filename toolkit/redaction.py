"""Keeps passwords and keys out of all that is stored or shown.

A secret is known by its name. `public` gives a value as it may be recorded. `remember` notes the secrets in a
value for the rest of the process, so that `redact` can take them out of any text that quotes them.
"""

from __future__ import annotations

import base64
import functools
import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus

HIDDEN = "***"
SHORTEST = 4  # characters; a shorter value in a text is more likely something else
DISTINCTIVE = 8  # characters; a shorter value is looked for only as a whole word
NO_SECRET = ("", "true", "false", "none", "null")
REMEMBERED: set[str] = set()

_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+")
_GRANTS = "(?:api|access|auth|app|client|private|license|licence|session|subscription|refresh|service)"
_SECRET = re.compile(
    rf"secret(?!ar)|passw(?:or)?d|passphrase|passcode|credential|{_GRANTS} ?(?:key|token)s?\b|token\b"
    r"|\b(?:keys?|o?auth|authori[sz]ation|authentication|bearer|cookies?|signature|sig|jwt|pwd|pass|pin)\b"
)
_HARMLESS = re.compile(  # a model's tokens and passes, and the place where a secret is kept
    r"\b(?:max|min|new|num|per|first|last|start|stop|end|special|[be]os|eot|pad|unk|sep|cls|mask) ?token\b"
    r"|\btoken (?:log|ids?|count|limit|budget|gap|rate|ms|timestamps?|delay|penalty)\b"
    r"|\b(?:first|second|single|one|two|low|high|band) pass\b|\bkey value\b|^.* (?:file|path|env)$"
)
_ADDRESS = re.compile(
    r"(?P<scheme>\w+://)(?:(?P<login>[^/?#]*)@)?(?P<place>(?:\[[\w:.]+\]|[\w.-]+)(?::\d+)?(?:/[^?#@]*)?)"
    r"(?:\?(?P<query>[^#]*))?(?:#.*)?",
    re.DOTALL,
)
_IN_TEXT = re.compile(r"""\b\w+://[^\s"]*[^\s"'),.:;]""")
# A name and its value, as in a header, a connection string, or JSON that is typed loosely.
_NAME = re.compile(r"""(?<![\w.-])([\w.-]++)(?:["']\s*+:|: |\s*+=)\s*""")
_VALUE = re.compile(r"""'[^']*'|"[^"]*"|(?:Bearer |Basic |Token )?[^\s,;&}]+""")


@functools.lru_cache(maxsize=4096)
def is_secret(name: str) -> bool:
    """By any word of it: `accessToken` and `X-API-KEY` are, while `max_tokens` and `token_log` are not."""
    return bool(_SECRET.search(_HARMLESS.sub("", " ".join(_WORD.findall(name)).lower())))


def public(value: Any, name: str = "") -> Any:
    """`value` with `HIDDEN` for each secret in it, at any depth, also inside text that is JSON."""
    return _hide(value, name, lambda _: None)


def remember(value: Any, name: str = "") -> None:
    """From now on, `redact` removes the secrets in `value`."""
    _hide(value, name, REMEMBERED.add)


def public_address(url: str) -> str:
    """Without its user, its password and its query's secrets. Any part of a malformed one might be secret."""
    return _address(url, lambda _: None)


def redact(text: str) -> str:
    """`text` without the secrets of its addresses, those remembered, and those in the environment."""
    text = _addresses(text, lambda _: None)
    known = REMEMBERED | {
        value.strip()
        for name, value in os.environ.items()
        if is_secret(name) and name != "PWD" and (len(value) >= DISTINCTIVE or name.startswith("TOOLKIT_"))
    }
    spellings = {spelling for secret in known if len(secret) >= SHORTEST for spelling in _spellings(secret)}
    for secret in sorted(spellings, key=len, reverse=True):
        edge = r"(?<!\w){}(?!\w)" if len(secret) < DISTINCTIVE else "{}"
        text = re.sub(edge.format(re.escape(secret)), HIDDEN, text)
    return text


def _spellings(secret: str) -> set[str]:
    """As an address, JSON or Python would write it, and without a header's scheme."""
    raw, bare = secret.encode(errors="replace"), re.sub(r"^(?:Bearer|Basic|Token) +(?=\S{4})", "", secret)
    return {secret, bare, quote(raw), quote_plus(raw), json.dumps(secret)[1:-1], repr(secret)[1:-1]}


def _hide(value: Any, name: str, found: Callable[[str], None]) -> Any:
    if isinstance(value, Mapping):  # all that lies under a secret name is secret
        return {key: _hide(v, name if is_secret(name) else str(key), found) for key, v in value.items()}
    if isinstance(value, list | tuple):
        return [_hide(item, name, found) for item in value]
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            hidden = _hide(parsed := json.loads(value), name, found)
            return value if hidden == parsed else json.dumps(hidden, ensure_ascii=False)
    if not is_secret(name):
        return _hide_in_text(value, found) if isinstance(value, str) else value
    if (text := str(value).strip()).lower() in NO_SECRET or text.startswith(HIDDEN):
        return value
    found(text)
    return HIDDEN


def _hide_in_text(text: str, found: Callable[[str], None]) -> str:
    text = _addresses(text, found)
    for name in reversed(list(_NAME.finditer(text))):
        value = is_secret(name[1]) and _VALUE.match(text, name.end())
        if value and _hide(value[0].strip("\"'"), name[1], found) == HIDDEN:
            text = text[: value.start()] + HIDDEN + text[value.end() :]
    return redact(text)


def _addresses(text: str, found: Callable[[str], None]) -> str:
    return _IN_TEXT.sub(lambda url: _address(url[0], found) if re.search("[@?#]", url[0]) else url[0], text)


def _address(url: str, found: Callable[[str], None]) -> str:
    if not (parts := _ADDRESS.fullmatch(url)):
        return HIDDEN
    if login := parts["login"]:
        found(unquote(login.partition(":")[2] or login))
        found(base64.b64encode(unquote(login).encode(errors="replace")).decode())
    kept = []
    for item in (parts["query"] or "").split("&"):
        name, equals, value = map(unquote_plus, item.partition("="))
        if not equals or is_secret(name) or name == "code":  # Azure Functions' name for its key
            found(value if equals else name)
        else:
            kept.append(item)
    return parts["scheme"] + parts["place"] + (f"?{'&'.join(kept)}" if kept else "")
