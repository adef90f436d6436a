import socket

import pytest
from websockets.exceptions import InvalidStatus

from tests.web.fakes import Caller
from toolkit.errors import InputError
from toolkit.web.options import ServerOptions


def admitted(server, path="/api/chat", query=None, **socket_options):
    try:
        with Caller(server, path, socket_options, **query or {}) as caller:
            return caller.first["type"] == "handshake"
    except InvalidStatus as refusal:
        assert refusal.response.status_code == 403
        return False


def test_it_listens_on_loopback_by_default(serve):
    assert serve().url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize("path", ["/api/chat", "/api/speak"])
def test_only_its_own_and_named_origins_connect(serve, path):
    server = serve(origins=("https://friend.test",))
    assert all(admitted(server, path, origin=origin) for origin in (None, server.url, "https://friend.test"))
    for origin in ("https://other.test", "null", "http://127.0.0.1:1", f"{server.url}.other.test"):
        assert not admitted(server, path, origin=origin)


def test_a_foreign_name_for_this_machine_is_refused(serve, http):
    url = serve(origins=("https://friend.test",)).url + "/api/info"
    statuses = [
        http.get(url, headers={"host": host}).status_code
        for host in ("other.test", "friend.test", "localhost")
    ]
    assert statuses == [403, 200, 200]


def test_the_token_covers_page_and_sockets(serve, http):
    server = serve(token="sesame", page=True)
    root = f"http://127.0.0.1:{server.port}"
    for path in ("/", "/config", "/ui/talk.js", "/api/info", "/?token=wrong", "/?token=é"):
        assert http.get(root + path).status_code == 401
    assert http.get(f"{root}/healthz").status_code == 200
    assert not admitted(server) and not admitted(server, "/api/speak", {"token": "wrong"})
    assert admitted(server, query={"token": "sesame"})
    assert admitted(server, additional_headers={"Authorization": "Bearer sesame"})
    assert http.get(server.url).status_code == 200
    assert http.get(f"{root}/ui/talk.js").status_code == 200  # by the cookie


def test_the_page_opens_no_way_to_the_servers_files(serve, http, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("private")
    root = serve(page=True).url
    for path in (
        f"/gradio_api/file={tmp_path}/notes.txt",
        "/gradio_api/file=notes.txt",
        "/ui/%2e%2e/page.py",
    ):
        assert http.get(root + path).status_code == 404
    assert http.post(f"{root}/gradio_api/upload", files={"files": b"x"}).status_code == 404


def test_serving_the_page_contacts_no_other_host(serve, http, monkeypatch):
    asked, resolve = [], socket.getaddrinfo

    def only_loopback(host, port, *more, **options):
        asked.append((host, port))
        assert host == "127.0.0.1"
        return resolve(host, port, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "True")
    server = serve(page=True)
    assert "default-src 'self'" in http.get(server.url).headers["content-security-policy"]
    assert http.get(f"{server.url}/config").json()["analytics_enabled"] is False
    assert "googleapis" not in http.get(f"{server.url}/theme.css").text
    server.close()
    assert set(asked) == {("127.0.0.1", server.port)}


@pytest.mark.parametrize(
    "options", [{"port": 70_000}, {"max_conversations": 0}, {"token": ""}, {"origins": ("*",)}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        ServerOptions(**options)
