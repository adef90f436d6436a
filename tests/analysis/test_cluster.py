import contextlib
import ipaddress
import os
import signal
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from made_calls import RATE, write

from tests.analysis.benches import write_clips
from tests.analysis.calls import staged_call
from tests.fakes import fake_engine
from toolkit import analyse_calls
from toolkit.analysis.cluster import Cluster, _connected, _count_gpus, _start_local, local_cores
from toolkit.analysis.results_file import load_results
from toolkit.analysis.sweep import BenchOptions, sweep
from toolkit.errors import InputError, ModelError
from toolkit.models.options import EngineOptions

if not find_spec("ray"):  # `_connected` must be the first to import it
    pytest.skip("Ray is not installed", allow_module_level=True)
pytestmark = pytest.mark.skipif(local_cores() < 2, reason="two workers need two cores")


@pytest.fixture(scope="module", autouse=True)
def _one_cluster_for_all():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
        patch.setenv("TOOLKIT_THREADS", "7")
        with _connected(Cluster(threads=1)):
            yield


def test_two_workers_share_a_sweep_and_one_is_killed_midway(tmp_path):
    def wait_for(pattern, count):
        deadline = time.monotonic() + 120
        while len(list(tmp_path.glob(pattern))) < count and time.monotonic() < deadline:
            time.sleep(0.05)

    def load(options):
        (tmp_path / f"loaded-{os.getpid()}").touch(exist_ok=False)
        wait_for("loaded-*", 2)
        doomed, plays = min(tmp_path.glob("loaded-*")).name == f"loaded-{os.getpid()}", []
        doomed = doomed and not (tmp_path / "killed").exists()

        def dialogue():
            plays.append(None)
            if not doomed:
                wait_for("killed", 1)
            elif len(plays) == 2:
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return fake_engine().dialogue()

        import ray

        reserved = ray.get_runtime_context().get_assigned_resources()["CPU"]
        return replace(
            fake_engine(), dialogue=dialogue, info={"pid": str(os.getpid()), "cores": str(reserved)}
        )

    clips, out = write_clips(tmp_path), tmp_path / "out"
    cluster, options = Cluster(workers=2, threads=1), BenchOptions(traces=tmp_path / "traces")
    results = sweep(clips, {"seed": [1, 2]}, cluster=cluster, load=load, out=out, options=options)
    assert (tmp_path / "killed").exists() and not results.errors
    assert [row["transcript"] for row in results.rows] == ["3", "3", "4", "4", "5", "5"]
    assert len(load_results(out).rows) == len(out.read_text().splitlines()) - 1 == 6
    assert len({row["models"]["pid"] for row in results.rows}) in (2, 3)
    assert {(row["models"]["cores"], row["machine"]["threads"]) for row in results.rows} == {("1.0", 1)}
    assert len(list((tmp_path / "traces").iterdir())) == 6


def test_the_local_cluster_stays_on_loopback_and_has_no_api_server():
    addresses, commands = [], []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            commands.append(" ".join(process.cmdline()[:3]))
            addresses += [
                end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end
            ]
    assert addresses and all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses)
    assert any("raylet" in line for line in commands) and not any("dashboard.py" in line for line in commands)


def test_a_ray_that_would_listen_on_the_network_is_not_started():
    ray = SimpleNamespace(util=SimpleNamespace(get_node_ip_address=lambda: "192.0.2.1"))
    with pytest.raises(InputError, match="would listen on the network"):
        _start_local(ray)


def test_a_clip_that_kills_every_worker_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("toolkit.analysis.cluster.ATTEMPTS", 2)
    results = sweep(write_clips(tmp_path, 1), {}, cluster=Cluster(workers=1), load=lambda _: os._exit(1))
    assert "2 workers died on it" in results.rows[0]["error"]


def test_a_model_that_cannot_load_ends_the_run_with_its_own_error(tmp_path):
    def load(options):
        raise ModelError("no such model")

    with pytest.raises(ModelError, match=r"^no such model$"):
        sweep(write_clips(tmp_path, 1), {}, cluster=Cluster(workers=1), load=load)


def test_cores_are_never_shared(tmp_path):
    with pytest.raises(InputError, match=f"room for {local_cores()} workers"):
        sweep(write_clips(tmp_path, 1), {}, cluster=Cluster(workers=local_cores() + 1, threads=1), load=print)


def test_workers_receive_the_users_modules_and_keep_no_copy(tmp_path, monkeypatch):
    """The cluster is already running, and does not have this folder on its path."""
    (tmp_path / "own_helper.py").write_text(
        f"from pathlib import Path\nPath({str(tmp_path / 'copy')!r}).write_text(__file__)\nFACTOR = 2"
    )
    (tmp_path / "own_score.py").write_text(
        "def doubled(transcript):\n    from own_helper import FACTOR\n    return FACTOR * int(transcript)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    options, cluster = BenchOptions(score="own_score:doubled"), Cluster(workers=1)
    results = sweep(
        write_clips(tmp_path, 1), {}, cluster=cluster, load=lambda _: fake_engine(), options=options
    )
    assert results.rows[0].get("doubled") == 6, results.rows[0]
    copy = Path((tmp_path / "copy").read_text())
    assert copy.name == "own_helper.py" and not copy.parent.exists()


@pytest.mark.parametrize(
    ("options", "asked", "present", "reserved"),
    [
        ({}, None, 2, 0),
        ({"engine": "moshi"}, None, 2, 1),
        ({"engine": "moshi"}, None, 0, 0),
        ({}, 0.5, 2, 0.5),
        ({"engine": "moshi"}, 0, 2, 0),
        ({"device": "cuda"}, None, 0, 1),
        ({"device": "cpu"}, None, 2, 0),
        ({"backend": "int8"}, None, 2, 0),
        ({"engine": "realtime", "url": "ws://127.0.0.1:1"}, None, 2, 0),
        ({"device": "cuda"}, 0, 2, None),
        ({"device": "cuda:1"}, None, 2, None),
    ],
)
def test_a_worker_reserves_a_gpu_if_its_models_would_use_one(options, asked, present, reserved):
    with pytest.raises(InputError, match="sees only") if reserved is None else contextlib.nullcontext():
        assert _count_gpus(Cluster(gpus=asked), [EngineOptions(**options)], [{"GPU": present}]) == reserved


def test_calls_are_analysed_on_a_worker_and_a_bad_one_is_left_out(speak, tmp_path):
    write(tmp_path / "call.wav", staged_call(speak).channels[:, : 5 * RATE])
    (tmp_path / "torn.wav").write_text("not audio")
    calls = analyse_calls(tmp_path, cluster=Cluster(workers=1, threads=1))
    assert calls.rows == analyse_calls(tmp_path).rows and len(calls.errors) == len(calls.turns()) == 1
