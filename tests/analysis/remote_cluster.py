"""A cluster on loopback with no workers. It prints its address, and gains a node for each line of input."""

import socket
import subprocess
import sys
import time

from ray.cluster_utils import Cluster

from toolkit.analysis.cluster import NO_PORT

cluster = Cluster(enable_token_auth=False)
cluster.add_node(num_cpus=0, include_dashboard=False, dashboard_port=NO_PORT, no_monitor=True)
with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
flags = ["--host=127.0.0.1", f"--port={port}", f"--address={cluster.address}", "--mode=legacy"]
with subprocess.Popen([sys.executable, "-m", "ray.util.client.server", *flags], stdout=sys.stderr) as server:
    try:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        print(f"ray://127.0.0.1:{port}", flush=True)
        for _ in sys.stdin:
            cluster.add_node(num_cpus=1)
    finally:
        server.kill()
        cluster.shutdown()
