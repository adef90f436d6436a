"""The Gradio page. Its markup, style and scripts are the files in `static`."""

from __future__ import annotations

from pathlib import Path

import gradio as gr
from fastapi import FastAPI
from starlette.responses import PlainTextResponse
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

STATIC = Path(__file__).parent / "static"
TITLE = "Streaming speech toolkit"
# The page runs no Gradio function, so Gradio's routes for files, uploads and calls stay shut.
GRADIO_PAGES = ("/", "/config", "/theme.css", "/favicon.ico", "/manifest.json", "/gradio_api/info")
GRADIO_FOLDERS = ("/assets/", "/static/", "/svelte/")
POLICY = b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'none'"  # no other host


def add_page(app: FastAPI) -> None:
    """Call this last: the page takes every path that is left."""
    app.mount("/ui", StaticFiles(directory=STATIC))
    lifespan = app.router.lifespan_context
    gr.mount_gradio_app(
        app,
        _blocks(),
        "/",
        theme=_theme(),
        head='<link rel="stylesheet" href="/ui/style.css">',
        favicon_path=str(STATIC / "icon.svg"),
        footer_links=[],
        run_history=False,
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
    )
    app.router.lifespan_context = lifespan  # Gradio's would poll its unused queue 1,000 times a second
    mount = app.routes[-1]
    mount.app = _Guard(mount.app)  # type: ignore[attr-defined]


def _blocks() -> gr.Blocks:
    with gr.Blocks(title=TITLE, analytics_enabled=False, fill_width=True) as blocks:
        _part("header")
        for name in ("talk", "speak", "analyse"):
            with gr.Tab(name.title()):
                _part(name)
    page: gr.Blocks = blocks
    return page


def _part(name: str) -> None:
    gr.HTML(
        (STATIC / f"{name}.html").read_text(encoding="utf-8"),
        js_on_load=f"import(location.origin + '/ui/{name}.js').then((part) => part.mount(element));",
        apply_default_css=False,
        elem_classes="part",
    )


def _theme() -> gr.themes.Base:
    """Fonts are the system's, so that none is fetched."""
    fonts = [gr.themes.Font(name) for name in ("system-ui", "Segoe UI", "Roboto", "sans-serif")]
    theme = gr.themes.Base(primary_hue="teal", neutral_hue="slate", font=fonts, font_mono=["monospace"])
    return theme.set(body_background_fill="#f5f7f8", body_background_fill_dark="#0d1317")


class _Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        if scope["path"] not in GRADIO_PAGES and not scope["path"].startswith(GRADIO_FOLDERS):
            return await PlainTextResponse("Not found.", 404)(scope, receive, send)

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"content-security-policy", POLICY)]
            await send(message)

        return await self._app(scope, receive, send_with_policy)
