"""Real servers on the loopback address, for the tests."""

import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import uvicorn

from hf_dual.cli.serve import _listening
from hf_dual.serve.api import make_app
from hf_dual.serve.corrections import Corrections
from hf_dual.serve.guard import Policy
from hf_dual.serve.routes import Routes
from hf_dual.serve.service import Service


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return found


@contextmanager
def serving(*pairs, glossary=None, memory=(), corrections=None, port=0, **policy):
    """In a thread of this process, so that a test can reach into its `service`."""
    named = {f"pair {number}": pair for number, pair in enumerate(pairs, start=1)}
    routes = Routes(named, glossary and str(glossary), list(map(str, memory)), bool(corrections), num_beams=None)
    service = Service(routes, corrections and Corrections(corrections, pairs[0].config.languages))
    server = uvicorn.Server(uvicorn.Config(make_app(service, Policy(**policy)), log_config=None, access_log=False))
    with _listening("127.0.0.1", port) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        port = listener.getsockname()[1]
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}", port=port, service=service)
        finally:
            server.should_exit = True
            thread.join()
            service.close()


@contextmanager
def command(log: Path, *words):
    """`hf-dual serve` as a process, whose output goes to `log`."""
    with log.open("w") as file:
        argv = [sys.executable, "-m", "hf_dual", "serve", *map(str, words), "--port", "0"]
        process = subprocess.Popen(argv, stdout=file, stderr=file)
    try:
        wait_until(lambda: "Serving at" in log.read_text() or process.poll() is not None)
        yield SimpleNamespace(url=re.search(r"Serving at (\S+)|$", log.read_text())[1], process=process)
    finally:
        process.kill()
        process.wait()
