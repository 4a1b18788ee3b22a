"""The chart, the compose file and the Dockerfile, as their own tools read them."""

import base64
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from memory_interop import MemoryStore, __version__
from memory_interop.server import create_app

TOP = Path(__file__).parents[2]
CHART = TOP / "deploy" / "helm" / "memory-interop"
BIN = Path(sys.executable).parent
LEAST = {"image": {"repository": "registry.example.org/memory-interop"}, "postgresql": {"existingSecret": "database"}}
MOST = {
    "image": {"repository": "registry.example.org/memory-interop", "tag": "1", "pullSecrets": ["registry"]},
    "postgresql": {"url": "postgresql://memory:hunter2@db/memory"},
    "adminToken": {"value": "hunter3"},
    "embedder": "litellm:text-embedding-3-small",
    "backend": "qdrant",
    "backendOptions": {"url": "http://qdrant", "port": 6333, "api_key": 'hunter4"<\\', "https": False, "on": ["a"]},
    "cacheBytes": 8 * 1024**3,
    "extraArgs": ["--json"],
    "extraEnv": [{"name": "TZ", "value": "UTC"}],
    "envFromSecrets": ["provider"],
    "ingress": {"enabled": True, "host": "memory.example.org", "className": "nginx", "tlsSecret": "certificate"},
    "serviceAccountName": "memory",
    "podAnnotations": {"prometheus.io/scrape": "true"},
    "nodeSelector": {"pool": "memory"},
    "tolerations": [{"key": "dedicated", "operator": "Exists"}],
}


def helm(verb, values, *arguments):
    command = ["helm", verb, *arguments, CHART, "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values):
    done = helm("template", values, "test")
    assert done.returncode == 0, done.stderr
    return {document["kind"]: document for document in yaml.safe_load_all(done.stdout) if document}


def pod_of(objects):
    return objects["Deployment"]["spec"]["template"]["spec"]


def secrets_of(objects):
    return {key: base64.b64decode(data).decode() for key, data in objects["Secret"]["data"].items()}


@pytest.mark.parametrize("values", [LEAST, MOST], ids=["least", "most"])
def test_the_chart_is_valid(values, tmp_path):
    linted = helm("lint", values, "--strict")
    assert linted.returncode == 0, linted.stdout
    objects = render(values)
    assert {"Deployment", "Service", "Secret", "PodDisruptionBudget"} <= objects.keys()
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(objects.values()))
    checked = subprocess.run([BIN / "kubernetes-validate", "--strict", tmp_path / "all.yaml"], capture_output=True)
    assert checked.returncode == 0, checked.stdout
    assert checked.stdout.count(b"passed for resource") == len(objects)


def test_pods_have_no_privilege():
    pod = pod_of(render(LEAST))
    assert pod["securityContext"]["runAsNonRoot"]
    assert f"\nUSER {pod['securityContext']['runAsUser']}:" in (TOP / "deploy" / "Dockerfile").read_text()
    assert pod["containers"][0]["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }


def test_secrets_are_only_in_the_secret_and_a_change_replaces_the_pods():
    objects = render(MOST)
    assert "hunter" not in json.dumps(objects)
    config = tomllib.loads(secrets_of(objects)["config.toml"])
    assert config == {
        "embedder": MOST["embedder"],
        "backend": "qdrant",
        "cache_bytes": MOST["cacheBytes"],
        "backend_options": MOST["backendOptions"],
    }
    assert type(config["backend_options"]["port"]) is int
    changed = render(MOST | {"adminToken": {"value": "another"}})
    assert changed["Deployment"]["spec"]["template"] != objects["Deployment"]["spec"]["template"]


def test_the_ingress_passes_every_route_but_the_metrics():
    paths = render(MOST)["Ingress"]["spec"]["rules"][0]["http"]["paths"]
    with MemoryStore(":memory:", embedder="none") as store:
        served = {"/" + route.path.split("/")[1] for route in create_app(store).routes}
    assert {path["path"] for path in paths} == served - {"/metrics"}
    assert [path["path"] for path in paths if path["pathType"] == "Exact"] == ["/"]


def test_an_existing_secret_is_used():
    objects = render(LEAST | {"adminToken": {"existingSecret": "admin", "key": "first"}})
    sources = [
        variable.get("valueFrom", {}).get("secretKeyRef") for variable in pod_of(objects)["containers"][0]["env"]
    ]
    assert list(filter(None, sources)) == [{"name": "database", "key": "url"}, {"name": "admin", "key": "first"}]
    assert list(secrets_of(objects)) == ["config.toml"]


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"postgresql": {}}, "Set one of postgresql"),
        ({"postgresql": {"existingSecret": "a", "url": "postgresql://b"}}, "Set one of postgresql"),
        ({"postgresql": {"url": "/data/memory.db"}}, "does not match"),
        ({"image": {}}, "Set image.repository"),
        ({"ingress": {"enabled": True}}, "Set ingress.host"),
        ({"replica": 3}, "replica"),
    ],
)
def test_wrong_values_are_refused(change, says):
    done = helm("template", LEAST | change, "test")
    assert done.returncode
    assert says in done.stderr


def test_the_chart_has_the_version_of_the_package():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__


def test_the_compose_file_needs_a_password_and_listens_on_loopback():
    def config(password):
        command = ["docker-compose", "--file", TOP / "deploy" / "compose.yaml", "config", "--format", "json"]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"POSTGRES_PASSWORD": password})

    assert "Set POSTGRES_PASSWORD" in config("").stderr
    services = json.loads(config("p@ss/word").stdout)["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", ())] == ["127.0.0.1"]
    assert services["memory"]["environment"]["PGPASSWORD"] == services["postgres"]["environment"]["POSTGRES_PASSWORD"]
    assert Path(services["memory"]["build"]["context"], services["memory"]["build"]["dockerfile"]).is_file()


def test_the_dockerfile_names_files_and_extras_that_exist():
    dockerfile = (TOP / "deploy" / "Dockerfile").read_text()
    copied = [name for line in re.findall(r"^COPY ([\w.].*)", dockerfile, re.MULTILINE) for name in line.split()[:-1]]
    assert copied == re.findall(r"^!(.*)", (TOP / "deploy" / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert all((TOP / name).exists() for name in copied)
    extras = tomllib.loads((TOP / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.findall(r"--extra (\S+)", dockerfile)) <= extras.keys()
    assert re.search(r"uv==\S+", dockerfile)[0] in (TOP / "Makefile").read_text()
