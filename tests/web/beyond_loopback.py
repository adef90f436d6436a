"""Starts app.py and prints what a visitor from elsewhere gets. It needs a network namespace of its own."""

import json
import runpy
import socket
import sys
from unittest.mock import patch

import httpx
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.web.fakes import parrot_engine


def visit(server):
    host, token = "ada-speech.hf.space", server.options.token
    with httpx.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False) as http:
        got = [
            http.get(path, headers={"host": host}).status_code
            for path in ("/api/info", f"/api/info?token={token}")
        ]
    for origin in (f"https://{host}", "https://other.test"):  # through a proxy that rewrites the host
        try:
            with connect(f"ws://127.0.0.1:{server.port}/api/chat?token={token}", origin=origin, proxy=None):
                got.append(101)
        except InvalidStatus as refusal:
            got.append(refusal.response.status_code)
    print(json.dumps({"address": [server.options.host, server.port], "token": token, "got": got}))


assert [name for _, name in socket.if_nameindex()] == ["lo"]
with (
    patch("toolkit.models.loading.load_engine", lambda _: parrot_engine()),
    patch("toolkit.web.server.Server.wait", visit),
):
    sys.argv = ["app.py", "--no-page", *sys.argv[1:]]
    runpy.run_path("app.py", run_name="__main__")
