"""What the chart tells a pod to run, as a plain process on a real PostgreSQL."""

import os
import signal
import subprocess

import httpx

from memory_interop import MemoryStore
from tests.deploy.test_files import BIN, LEAST, pod_of, render, secrets_of
from tests.log.postgresql.server import free_port
from tests.server.live import wait_until

ADMIN = "only-for-tests-" + "0" * 32


def test_the_pod_serves_and_a_database_outage_makes_it_unready_but_not_dead(postgres, tmp_path):
    location = f"{postgres.new_location()}&reconnect_timeout=0"
    objects = render(LEAST | {"postgresql": {"url": location}, "adminToken": {"value": ADMIN}, "embedder": "none"})
    container, secrets, port = pod_of(objects)["containers"][0], secrets_of(objects), str(free_port())
    variables = {v["name"]: v.get("value") or secrets[v["valueFrom"]["secretKeyRef"]["key"]] for v in container["env"]}
    (tmp_path / "config.toml").write_text(secrets["config.toml"])
    mount = container["volumeMounts"][0]["mountPath"]
    environment = os.environ | {name: value.replace(mount, str(tmp_path)) for name, value in variables.items()}
    on_loopback = {"0.0.0.0": "127.0.0.1", str(container["ports"][0]["containerPort"]): port}
    command = [BIN / "memory-interop", *(on_loopback.get(argument, argument) for argument in container["args"])]
    url = f"http://127.0.0.1:{port}"

    def passes(probe):
        assert pod.poll() is None, pod.stdout.read()
        try:
            return httpx.get(url + container[f"{probe}Probe"]["httpGet"]["path"], timeout=60).status_code == 200
        except httpx.ConnectError:
            return False

    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as pod:
        try:
            wait_until(lambda: passes("startup") and passes("readiness"))
            with MemoryStore(url, token=ADMIN) as store:
                store.remember("The pod works")
                assert store.health()["embedder"]["name"] == "none"
            postgres.stop()
            assert (passes("liveness"), passes("readiness")) == (True, False)
            postgres.start()
            wait_until(lambda: passes("readiness"))
            create = [BIN / "memory-interop", "token", "create", "--grant", "default:read"]
            token = subprocess.run(create, env=environment, capture_output=True, text=True, check=True).stdout
            with MemoryStore(url, token=token.strip()) as store:
                assert store.search("pod")[0].text == "The pod works"
        finally:
            pod.terminate()
        log = pod.communicate()[0]
    assert pod.returncode in (0, -signal.SIGTERM)
    assert "only-for-tests" not in log  # neither the token nor the database's password
