"""Who may reach the page and the sockets, and under which path."""

from __future__ import annotations

import hmac
import ipaddress
import re
from urllib.parse import unquote, urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolkit.web.options import PREFIX, ServerOptions

OPEN_PATHS = ("/healthz",)
KEY_PROTOCOL = "openai-insecure-api-key."  # how a browser gives a key to a Realtime socket


class Access:
    """ASGI middleware. It refuses foreign pages, and anyone without the token if there is one.

    A path prefix becomes the request's `root_path`, whether or not the proxy has taken it off.
    """

    def __init__(self, app: ASGIApp, options: ServerOptions) -> None:
        self._app, self._options = app, options

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        prefix = self._options.root_path or request.headers.get("x-forwarded-prefix", "").rstrip("/")
        prefix = prefix if re.fullmatch(PREFIX, prefix, re.ASCII) else ""
        root, path = unquote(prefix), scope["path"]
        path = path.removeprefix(root) if f"{path}/".startswith(f"{root}/") else path
        scope = {**scope, "root_path": root, "path": root + path}
        if path not in OPEN_PATHS and (refusal := self._refusal(request)):
            if scope["type"] == "websocket":
                return await send({"type": "websocket.close", "code": 1008})
            return await refusal(scope, receive, send)

        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                framed = request.headers.get("sec-fetch-dest") == "iframe"  # as in a notebook
                reach = "SameSite=None; Secure; Partitioned" if framed else "SameSite=Strict"
                cookie = f"{_cookie(request)}={self._options.token}; Path={prefix or '/'}; HttpOnly; {reach}"
                message["headers"] = [*message.get("headers", ()), (b"set-cookie", cookie.encode())]
            await send(message)

        remember = self._options.token and _same(request.query_params.get("token", ""), self._options.token)
        return await self._app(scope, receive, send_with_cookie if remember else send)

    def _refusal(self, request: HTTPConnection) -> PlainTextResponse | None:
        options = self._options
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        named = [allowed.lower() for allowed in options.origins]
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}", *named):
            return PlainTextResponse("This origin is not allowed; see --allow-origin.", 403)
        # A foreign site can point its own name at this machine, and its pages then count as ours.
        name, known = _hostname(f"//{host}"), {_hostname(own) for own in (f"//{options.host}", *named)}
        if not (options.token or options.open_access or _is_local(name) or name in known):
            return PlainTextResponse("This host name is not allowed; see --allow-origin.", 403)
        if options.token and not any(_same(given, options.token) for given in _tokens(request)):
            return PlainTextResponse(
                "This server needs its access token: add ?token=... to the address.", 401
            )
        return None


def _tokens(request: HTTPConnection) -> list[str]:
    return [
        *(request.query_params.get(name, "") for name in ("token", "worker_auth_id")),
        request.headers.get("authorization", "").removeprefix("Bearer "),
        request.cookies.get(_cookie(request), ""),
        *(name.removeprefix(KEY_PROTOCOL) for name in request.scope.get("subprotocols", ())),
    ]


def _cookie(request: HTTPConnection) -> str:
    """Cookies know no ports, so two servers on one machine need two names."""
    return f"speech_toolkit_{request.scope['server'][1]}"


def _same(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), token.encode())


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_local(name: str) -> bool:
    """Whether no other site can have this name."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    return True
