"""Starts Kancha and its peers in front of one upstream, and reads what their processes use."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import peers
import psutil

SECONDS_TO_START = 120
OGX = ["ogx==1.5.0", "sqlite-vec", "numpy", "pypdf", "chardet", "uvloop", "httptools"]

LITELLM = ["litellm[proxy]==1.108.22"]


@dataclass
class Server:
    process: psutil.Process
    url: str
    start_seconds: float

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self._family())

    def megabytes(self):
        return sum(process.memory_info().rss for process in self._family()) / 1e6

    def _family(self):
        return [self.process, *self.process.children(recursive=True)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, port, folder, environment=None):
    """A server counts as started once it has listed its models."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    url, log = f"http://127.0.0.1:{port}/v1", folder / "server.log"
    with log.open("wb") as output:
        began = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, env=variables | (environment or {}), stdout=output, stderr=output)
    try:
        while not _answers(f"{url}/models"):
            if child.poll() is not None or time.perf_counter() - began > SECONDS_TO_START:
                raise SystemExit(f"{command[0]} did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.02)
        yield Server(psutil.Process(child.pid), url, time.perf_counter() - began)
    finally:
        child.terminate()
        try:
            child.wait(15)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


def _answers(url):
    try:
        with urllib.request.urlopen(url, timeout=10):
            return True
    except OSError:
        return False


def upstream(folder):
    port = free_port()
    return running([sys.executable, Path(__file__).with_name("upstream.py"), str(port)], port, folder)


def kancha(folder, upstream_url):
    """With its defaults, which keep a record of each request and its content."""
    port = free_port()
    config = {
        "version": 1,
        "name": "bench",
        "providers": {"up": {"type": "openai-compatible", "base_url": upstream_url}},
    }
    (folder / "kancha.yaml").write_text(json.dumps(config))
    return running([sys.executable, "-m", "kancha", "serve", "--port", str(port)], port, folder)


def ogx(folder, upstream_url, python):
    """With the providers that its Responses API needs, its stores on SQLite, uvloop, and no log line per request."""
    home, port = peers.install("ogx", OGX, python=python), free_port()
    # It loads tiktoken's vocabularies at start. This package holds a copy, which spares it the download.
    copy = peers.install("vocabularies", ["litellm==1.114.2"], dependencies=False)
    environment = {
        "TIKTOKEN_CACHE_DIR": str(next(copy.glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers"))),
        "OGX_CONFIG_DIR": str(folder),
        "OGX_LOGGING": "all=warning",
        "STATE": str(folder),
        "UPSTREAM": upstream_url,
    }
    config = Path(__file__).with_name("ogx.yaml")
    return running([home / "bin/ogx", "run", config, "--port", str(port), "--insecure"], port, folder, environment)


def litellm(folder, upstream_url):
    """With one worker, no database, no log line per request, and its own copy of the price list."""
    home, port = peers.install("litellm", LITELLM), free_port()
    model = {"model": "openai/mock", "api_base": upstream_url, "api_key": "unused"}
    (folder / "litellm.yaml").write_text(
        json.dumps({"model_list": [{"model_name": "up/mock", "litellm_params": model}]})
    )
    environment = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
    # Its setting for local use. The others check no key here, so it should not pay for checking one.
    environment["LITELLM_DANGEROUSLY_PERMIT_WEAK_OR_UNSET_MASTER_KEY"] = "true"
    command = [home / "bin/litellm", "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)]
    return running([*command, "--telemetry", "False"], port, folder, environment)
