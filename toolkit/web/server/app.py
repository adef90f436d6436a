"""The routes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fastapi import FastAPI
from starlette.responses import JSONResponse

from toolkit.web.protocols.chat import ChatHandler
from toolkit.web.protocols.codec import CodecHandler
from toolkit.web.protocols.realtime.handler import realtime_endpoint
from toolkit.web.protocols.speak import SpeakHandler
from toolkit.web.server.access import Access
from toolkit.web.server.connection import ConnectionManager
from toolkit.web.server.exports import Exports

if TYPE_CHECKING:
    import gradio as gr


def create_app(connections: ConnectionManager, page: bool | gr.Blocks = True) -> FastAPI:
    service = connections.service
    app = FastAPI(openapi_url=None)
    app.state.on_stop = []  # functions that end the responses which would otherwise go on for ever
    app.add_middleware(Access, options=service.options)
    app.add_api_websocket_route("/api/chat", connections.endpoint(ChatHandler))
    app.add_api_websocket_route("/v1/realtime", realtime_endpoint(connections))
    app.add_api_websocket_route("/api/speak", connections.endpoint(SpeakHandler))
    app.add_api_websocket_route("/api/codec", connections.endpoint(CodecHandler))
    app.include_router(Exports(service).router)

    @app.get("/healthz")
    async def health() -> JSONResponse:
        status = {
            "status": "ready" if service.ready else "loading",
            "conversations": connections.conversations,
        }
        return JSONResponse(status, 200 if service.ready else 503)

    if page:
        from toolkit.web.page import add_page

        add_page(app, None if page is True else page)
    return app
