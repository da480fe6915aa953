"""The server on the loopback address, against `translate` in a process: throughput, latency and memory.

    python benchmarks/serve_speed.py MODEL --input FILE --to LANG [--requests 20000]

MODEL may be an export, and FILE has a sentence on each line. The clients share the cores with the server. The two sides
take turns, and neither has loading in its time.
"""

import argparse
import http.client
import json
import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import psutil

from hf_dual.cli.flags import Serve
from hf_dual.cli.options import open_dual_model
from hf_dual.data.mixing import chunks
from hf_dual.data.text import read_lines
from hf_dual.runtime.console import command
from hf_dual.text.translator import LineTranslator

CLIENTS, BLOCK, LONE = 16, 512, 100  # the second is that of `translate`


class Client(threading.local):
    """Each thread keeps its connection."""

    def __init__(self, port: int, languages: tuple[str, str]) -> None:
        self.port, self.connection = port, http.client.HTTPConnection("127.0.0.1", port)
        self.fields = dict(zip(("source", "target"), languages, strict=True))

    def post(self, body: str) -> tuple[int, Any]:
        self.connection.request("POST", "/translate", body, {"Content-Type": "application/json"})
        reply = self.connection.getresponse()
        return reply.status, json.load(reply)

    def translate(self, text: str) -> str:
        return self.post(json.dumps(self.fields | {"q": text}))[1]["translatedText"]

    def mixed(self, lines: list[str], number: int) -> None:
        """A few words that come nowhere else. Of ten requests one is malformed, one cut short and one abandoned."""
        words = lines[number % len(lines)].split()
        body = json.dumps(self.fields | {"q": " ".join([*words[number // len(lines) % 5 :][:3], str(number)])})
        if number % 10 == 0:
            assert self.post(body[:-3])[0] == 400
        elif number % 10 < 3:
            head = "POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            with socket.create_connection(("127.0.0.1", self.port)) as line:
                line.sendall(f"{head}Content-Length: {len(body) + number % 2}\r\n\r\n{body}".encode())
        else:
            assert self.post(body)[0] == 200


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def throughput(translator: LineTranslator, client: Client, lines: list[str]) -> None:
    own = served = same = 0.0
    for block in chunks(lines, BLOCK):
        seconds, results = timed(partial(translator.translate, block))
        with ThreadPoolExecutor(CLIENTS) as pool:
            others, texts = timed(lambda: list(pool.map(client.translate, block)))  # noqa: B023
        own, served = own + seconds, served + others
        same += sum(result.text == text for result, text in zip(results, texts, strict=True))
    print(
        f"{CLIENTS} clients get {len(lines) / served:.1f} sentences a second, which is {own / served:.2f} of a file's. "
        f"{same:,.0f} of {len(lines):,} translations are the same."
    )


def latency(translator: LineTranslator, client: Client, lines: list[str]) -> None:
    own, served = zip(
        *((timed(partial(translator.translate, [one]))[0], timed(partial(client.translate, one))[0]) for one in lines),
        strict=True,
    )
    more = [1000 * (b - a) for a, b in zip(own, served, strict=True)]
    print(
        f"A lone sentence takes {1000 * median(own):.0f} ms in the process. The server adds a median of "
        f"{median(more):.1f} ms, and {quantiles(more, n=10)[-1]:.1f} at the 90th percentile."
    )


def beside_a_long_text(client: Client, lines: list[str]) -> None:
    with ThreadPoolExecutor(1) as pool:
        long, waits = pool.submit(timed, partial(client.translate, " ".join(lines)[:50_000])), list[float]()
        while not long.done():
            waits.append(timed(partial(client.translate, lines[len(waits) % len(lines)]))[0])
    print(
        f"Beside a text of {long.result()[0]:.0f} s, a sentence takes a median of {1000 * median(waits):.0f} ms, "
        f"and at most {1000 * max(waits):.0f}."
    )


def memory(server: psutil.Process, client: Client, lines: list[str], requests: int) -> None:
    sizes = []
    with ThreadPoolExecutor(CLIENTS) as pool:
        for numbers in chunks(range(requests), max(1, requests // 10)):
            list(pool.map(partial(client.mixed, lines), numbers))
            sizes.append(f"{server.memory_info().rss / 2**20:.0f}")
    print(f"MiB after each tenth of {requests:,} mixed requests: {', '.join(sizes)}.")


@command
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--input", metavar="FILE", type=Path, required=True)
    parser.add_argument("--to", metavar="LANG", required=True)
    parser.add_argument("--sentences", type=int, default=2 * BLOCK, help="For the throughput; 0 skips all timing.")
    parser.add_argument("--requests", type=int, default=20_000, help="For the memory.")
    flags = parser.parse_args(argv)
    lines = [line for line in read_lines(flags.input, None) if line.strip()]
    words = ["serve", flags.model, "--port", "0", "--char_limit", "50000"]
    translator = LineTranslator.open(open_dual_model(flags.model, Serve(model=[flags.model])), flags.to)
    translator.translate(lines[:1])
    with subprocess.Popen([sys.executable, "-m", "hf_dual", *words], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            port = next(int(found[1]) for line in server.stderr if (found := re.search(r"Serving at .*:(\d+)", line)))
            threading.Thread(target=server.stderr.read, daemon=True).start()
            client = Client(port, translator.languages)
            if flags.sentences:
                throughput(translator, client, lines[: flags.sentences])
                latency(translator, Client(port, translator.languages), lines[-LONE:])
                beside_a_long_text(Client(port, translator.languages), lines)
            if flags.requests:
                memory(psutil.Process(server.pid), client, lines, flags.requests)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
