"""The routes. Our own server, a Gradio app and a notebook's kernel all carry the same ones."""

from __future__ import annotations

from pathlib import Path

from fastapi import FastAPI
from starlette.responses import JSONResponse
from starlette.staticfiles import StaticFiles

from toolkit.web.protocols.chat import ChatHandler
from toolkit.web.protocols.codec import CodecHandler
from toolkit.web.protocols.realtime.handler import realtime_endpoint
from toolkit.web.protocols.speak import SpeakHandler
from toolkit.web.server.connection import ConnectionManager
from toolkit.web.server.exports import Exports

STATIC = Path(__file__).parents[1] / "page" / "static"


def create_app(connections: ConnectionManager) -> FastAPI:
    service = connections.service
    app = FastAPI(openapi_url=None)
    app.add_api_websocket_route("/api/chat", connections.endpoint(ChatHandler))
    app.add_api_websocket_route("/v1/realtime", realtime_endpoint(connections))
    app.add_api_websocket_route("/api/speak", connections.endpoint(SpeakHandler))
    app.add_api_websocket_route("/api/codec", connections.endpoint(CodecHandler))
    app.include_router(Exports(service).router)
    app.mount("/ui", StaticFiles(directory=STATIC))

    @app.get("/healthz")
    async def health() -> JSONResponse:
        status = {
            "status": "ready" if service.ready else "loading",
            "conversations": connections.conversations,
        }
        return JSONResponse(status, 200 if service.ready else 503)

    return app
