import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory

import pytest

from tests.analysis.benches import write_clips
from toolkit.analysis.cluster import ON_LOOPBACK

DRIVER = """
import sys
from own_score import doubled
from tests.fakes import fake_engine
from toolkit.analysis.cluster import Cluster
from toolkit.analysis.sweep import BenchOptions, sweep

cluster, options = Cluster(sys.argv[1], threads=1), BenchOptions(score=doubled)
results = sweep("manifest.jsonl", {}, cluster=cluster, load=lambda _: fake_engine(), options=options)
print([row.get("doubled", row) for row in results.rows])
"""


@pytest.mark.skipif(not (find_spec("ray") and find_spec("grpc")), reason="Ray's client is not installed")
def test_a_sweep_from_outside_waits_for_a_cluster_to_grow_from_no_workers(tmp_path):
    write_clips(tmp_path, 2)
    (tmp_path / "own_score.py").write_text("def doubled(transcript):\n    return 2 * int(transcript)")
    root = Path(__file__).parents[2]
    env = os.environ | ON_LOOPBACK | {"PYTHONPATH": str(root), "RAY_AUTH_MODE": "disabled"}
    piped = {"stdout": PIPE, "text": True, "env": env}
    head = [sys.executable, "-m", "tests.analysis.remote_cluster"]
    scratch = TemporaryDirectory()  # short enough for Ray's sockets, and apart from any cluster of the user's
    env["RAY_TMPDIR"] = scratch.name
    with scratch, subprocess.Popen(head, cwd=root, stdin=PIPE, **piped) as cluster:
        line = [sys.executable, "-c", DRIVER, cluster.stdout.readline().strip()]
        with subprocess.Popen(line, cwd=tmp_path, stderr=PIPE, **piped) as driver:
            try:
                assert any("room for 0 workers" in said for said in driver.stderr)
                print("grow", file=cluster.stdin, flush=True)
                out, err = driver.communicate(timeout=180)
            finally:
                driver.kill()
        cluster.communicate(timeout=60)
    assert out == "[6.0, 8.0]\n", err
