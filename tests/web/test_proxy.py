"""The page under a path prefix, behind real nginx with the manual's own configuration."""

import shutil
import socket
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import pytest

from tests.fakes import RATE, until
from tests.test_docs import ROOT, blocks
from tests.web.browsing import ask, download, expect, part
from tests.web.fakes import Caller, free_port
from toolkit import load_audio

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
(LOCATION,) = (code for kind, code in blocks(ROOT / "docs" / "hosting.md") if kind == "nginx")
FOLDERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@pytest.fixture
def proxy(tmp_path):
    """Starts nginx with this `location`, and returns its address."""
    if not NGINX:
        pytest.skip("no nginx")
    started, port = [], free_port()

    def answers():
        assert started[0].poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    def start(location):
        folders = "".join(f"{name}_temp_path {tmp_path / name};" for name in FOLDERS)
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {tmp_path / 'pid'}; events {{}}\n"
            f"http {{ access_log off; {folders} server {{ listen 127.0.0.1:{port}; {location} }} }}"
        )
        started.append(subprocess.Popen([NGINX, "-e", "stderr", "-c", tmp_path / "nginx.conf"]))
        until(answers)
        return f"http://127.0.0.1:{port}"

    yield start
    for process in started:
        process.terminate()
        process.wait()


def test_the_page_and_its_sockets_work_under_a_prefix(serve, proxy, browser, visit, http):
    server = serve(page=True, token="sesame")
    root, failed = proxy(LOCATION.replace(":7860", f":{server.port}")), []
    assert [http.get(f"{root}/speech/{path}").status_code for path in ("", "healthz")] == [401, 200]
    with browser.new_context() as context:
        context.on("response", lambda response: response.ok or failed.append(response.url))
        ask(page := visit(f"{root}/speech/?token=sesame", context), "one")
        assert len(load_audio(download(page, "saveAudio"))) > RATE // 2
        page.get_by_role("tab", name="Speak").click()
        part(page, "speak").click()
        expect(part(page, "figures")).to_contain_text("chunk")
        assert [cookie["path"] for cookie in context.cookies()] == ["/speech"]  # no other app gets the token
    assert not failed


@pytest.mark.parametrize("end", ["/", ""], ids=["taken off", "left on"])
def test_a_prefix_that_the_proxy_does_not_tell_can_be_given(serve, proxy, http, end):
    server = serve(page=True, root_path="speech/")
    root = proxy(LOCATION.replace(":7860/", f":{server.port}{end}").replace("X-Forwarded-Prefix", "X-Other"))
    assert http.get(f"{root}/speech/config").json()["root"] == f"{root}/speech"
    with Caller(SimpleNamespace(port=root.rpartition(":")[2]), "/speech/api/chat") as caller:
        assert caller.ask("one") == "one"
