"""The Gradio page. Its markup, style and scripts are the files in `static`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import gradio as gr
from fastapi import FastAPI
from starlette.responses import PlainTextResponse
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

STATIC = Path(__file__).parent / "static"
TITLE = "Streaming speech toolkit"
UNSERVED = "This panel did not load. A page of your own starts with TalkPanel.serve(), not launch()."
QUEUE_POLL = 0.05  # seconds
# The toolkit's page runs no Gradio function, so Gradio's routes for files, uploads and calls stay shut.
GRADIO_PAGES = ("/", "/config", "/theme.css", "/favicon.ico", "/manifest.json", "/gradio_api/info")
GRADIO_FOLDERS = ("/assets/", "/static/", "/svelte/")
POLICY = b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'none'"  # no other host


def add_page(app: FastAPI, own: gr.Blocks | None = None) -> None:
    """The toolkit's page, or a user's `own`. Call this last: the page takes every path that is left."""
    app.mount("/ui", StaticFiles(directory=STATIC))
    lifespan, blocks = app.router.lifespan_context, own or _blocks()
    blocks.analytics_enabled = False
    gr.mount_gradio_app(
        app,
        blocks,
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
    mount: Any = app.routes[-1]
    # Gradio polls its queue 1,000 times a second, on the cores that the models need.
    if own:
        own._queue.sleep_when_free = own._queue.progress_update_sleep_when_free = QUEUE_POLL
        app.state.on_stop.append(mount.app.stop_event.set)
    else:
        app.router.lifespan_context = lifespan  # which leaves the queue unstarted
        mount.app = _Guard(mount.app)


def add_part(name: str) -> gr.HTML:
    """Put NAME.html, run by NAME.js, in the open `gr.Blocks`. Its event `turn` tells of a finished turn."""
    return gr.HTML(
        (STATIC / f"{name}.html").read_text(encoding="utf-8"),
        js_on_load=f"""import(location.origin + '/ui/{name}.js').then(
            (part) => part.mount(element, (turn) => trigger('turn', turn)),
            () => element.replaceChildren({UNSERVED!r}),
        );""",
        apply_default_css=False,
        elem_classes="part",
    )


def _blocks() -> gr.Blocks:
    with gr.Blocks(title=TITLE, analytics_enabled=False, fill_width=True) as blocks:
        add_part("header")
        for name in ("talk", "speak", "analyse"):
            with gr.Tab(name.title()):
                add_part(name)
    page: gr.Blocks = blocks
    return page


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
