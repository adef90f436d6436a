"""The Gradio page. Its markup, style and scripts are the files in `static`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gradio as gr
from fastapi import FastAPI
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolkit.web.server.app import STATIC

TITLE = "Streaming speech toolkit"
UNLOADED = "The panel did not load. Reload the page. If Gradio was given ssr_mode=True, take that away."
# The toolkit's page runs no Gradio function, so Gradio's routes for files, uploads and calls stay shut.
GRADIO_PAGES = ("/", "/config", "/theme.css", "/favicon.ico", "/manifest.json", "/gradio_api/info")
GRADIO_FOLDERS = ("/assets/", "/static/", "/svelte/")
POLICY = b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'none'"  # no other host


def add_page(app: FastAPI, own: gr.Blocks | None, root_path: str) -> None:
    """The toolkit's page, or a user's `own`. Call this last: the page takes every path that is left."""
    lifespan, blocks = app.router.lifespan_context, own or _blocks()
    blocks.analytics_enabled = False
    gr.mount_gradio_app(
        app,
        blocks,
        "/",
        theme=_theme(),
        head=_style("page"),
        root_path=root_path or None,
        favicon_path=str(STATIC / "icon.svg"),
        footer_links=[],
        run_history=False,
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
    )
    if not own:
        mount: Any = app.routes[-1]
        mount.app = _Guard(mount.app)
        app.router.lifespan_context = lifespan  # so Gradio's queue, which polls 1,000 times a second, rests


def add_part(name: str, styled: bool = False, locate: Callable[..., Any] | None = None) -> gr.HTML:
    """Put NAME.html, run by NAME.js, in the open `gr.Blocks`. One part of a page must be `styled`.

    `locate` gives the path of the routes from the page, if they are not beside it. Such a part's event `turn`
    tells of a finished turn, and `window.speechToolkit` resolves to its script's object.
    """
    path = f"await server.{locate.__name__}()" if locate else "'.'"
    then = "(window.speechToolkit ??= Promise.withResolvers()).resolve" if locate else "null"
    return gr.HTML(
        (_style("style") if styled else "") + (STATIC / f"{name}.html").read_text(encoding="utf-8"),
        js_on_load=f"""const locate = async () => new URL(({path}).concat('/'), document.baseURI);
            locate()
                .then((root) => import(new URL('ui/gradio.js', root)))
                .then((page) => page.mount({name!r}, element, locate, (turn) => trigger('turn', turn)))
                .then({then}, () => element.replaceChildren({UNLOADED!r}));""",
        server_functions=[locate] if locate else None,
        apply_default_css=False,
        elem_classes=["speech-toolkit", "part"],
    )


def _style(name: str) -> str:
    return f"<style>{(STATIC / f'{name}.css').read_text(encoding='utf-8')}</style>"


def _blocks() -> gr.Blocks:
    with gr.Blocks(title=TITLE, analytics_enabled=False, fill_width=True) as blocks:
        add_part("header", styled=True)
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
        path = scope["path"].removeprefix(scope["root_path"])
        if path not in GRADIO_PAGES and not path.startswith(GRADIO_FOLDERS):
            return await PlainTextResponse("Not found.", 404)(scope, receive, send)

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"content-security-policy", POLICY)]
            await send(message)

        return await self._app(scope, receive, send_with_policy)
