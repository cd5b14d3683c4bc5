"""Server CPU per request, start time and idle memory of Kancha beside ogx and LiteLLM, on one mock upstream.

    python benchmarks/gateway.py [--rounds 5] [--concurrency 16] [--peer-python PATH]

Rounds alternate between the servers. CPU is user and system time of the server's whole process tree, read once it has
gone quiet, so work that it put off is counted. Every reply is checked, so a quick error cannot count.
"""

import argparse
import asyncio
import json
import resource
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import aiohttp
import servers
from upstream import TEXT

MODEL = "up/mock"
QUESTION = "Tell me about the Andes, in a hundred words."
CHAT = {"model": MODEL, "messages": [{"role": "user", "content": QUESTION}]}
SECONDS_PER_ROUND = 2
MAX_REQUESTS_PER_ROUND = 10_000
START_TARGET, IDLE_TARGET = 3, 120
OPEN_STREAMS, OPEN_STREAMS_TARGET = 1000, 300


async def chat(session, url):
    async with session.post(f"{url}/chat/completions", json=CHAT) as reply:
        return (await reply.json())["choices"][0]["message"]["content"]


async def chat_stream(session, url):
    async with session.post(f"{url}/chat/completions", json={**CHAT, "stream": True}) as reply:
        chunks = [json.loads(line[6:]) for line in (await reply.read()).splitlines() if line.startswith(b"data: {")]
    choices = [choice for chunk in chunks for choice in chunk["choices"]]
    assert choices[-1]["finish_reason"] == "stop"
    return "".join(choice["delta"].get("content") or "" for choice in choices)


async def stored_response(session, url, *, read_back=False):
    async with session.post(f"{url}/responses", json={"model": MODEL, "input": QUESTION, "store": True}) as reply:
        response = await reply.json()
    if read_back:
        async with session.get(f"{url}/responses/{response['id']}") as reply:
            response = await reply.json()
    assert response["status"] == "completed"
    return response["output"][0]["content"][0]["text"]


async def response_stream(session, url, *, pace=10, begun=None):
    body = {"model": MODEL, "input": f"{QUESTION} [{pace} ms]", "store": True, "stream": True}
    async with session.post(f"{url}/responses", json=body) as reply:
        start = await reply.content.readuntil(b"output_text.delta")
        if begun:
            begun()
        lines = (start + await reply.content.read()).splitlines()
    events = [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]
    assert events[-1]["type"] == "response.completed"
    return "".join(event["delta"] for event in events if event["type"] == "response.output_text.delta")


# For each case, how many times less CPU Kancha must take than each peer.
CASES = {
    "chat": (chat, {"ogx": 8, "litellm": 15}),
    "chat, streamed": (chat_stream, {"ogx": 8, "litellm": 15}),
    "stored response": (stored_response, {"ogx": 20}),
    "response, paced": (response_stream, {"ogx": 4}),
}


async def megabytes_with_open_streams(server):
    """The most that the server holds from the moment that all the streams have begun until the first one ends."""
    count, peak = 0, 0

    def begun():
        nonlocal count
        count += 1

    async with aiohttp.ClientSession(raise_for_status=True, connector=aiohttp.TCPConnector(limit=0)) as session:
        streams = [
            asyncio.create_task(response_stream(session, server.url, pace=200, begun=begun))
            for _ in range(OPEN_STREAMS)
        ]
        while not any(stream.done() for stream in streams):
            await asyncio.sleep(0.5)
            peak = max(peak, server.megabytes()) if count == OPEN_STREAMS else 0
        assert await asyncio.gather(*streams) == [TEXT] * OPEN_STREAMS
    assert peak, "The streams were never all open at once."
    return peak


async def load(server, call, concurrency, seconds):
    deadline, count = time.perf_counter() + seconds, 0

    async def client(session):
        nonlocal count
        while time.perf_counter() < deadline and count < MAX_REQUESTS_PER_ROUND:
            count += 1
            assert await call(session, server.url) == TEXT

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await asyncio.gather(*(client(session) for _ in range(concurrency)))
    return count


def quiet_cpu(server):
    before = server.cpu_seconds()
    for _ in range(50):
        time.sleep(0.3)
        before, earlier = server.cpu_seconds(), before
        if before - earlier <= 0.011:
            break
    return before


def milliseconds_per_request(server, call, concurrency):
    before = quiet_cpu(server)
    count = asyncio.run(load(server, call, concurrency, SECONDS_PER_ROUND))
    return 1000 * (quiet_cpu(server) - before) / count


def report(name, unit, samples, peer, target):
    ratios = [theirs / ours for ours, theirs in zip(samples["kancha"], samples[peer], strict=True)]
    ours, theirs, ratio = map(statistics.median, (samples["kancha"], samples[peer], ratios))
    spread = f"({min(ratios):.1f} to {max(ratios):.1f})"
    verdict = "met" if ratio >= target else "MISSED"
    figures = f"{ours:7.2f} {unit:2} {peer:>8} {theirs:7.2f} {unit:2} {ratio:6.1f}x"
    print(f"{name:16} {figures} {spread:16} {target:2}x {verdict}", flush=True)
    return ratio >= target


def measure_starts(launchers, rounds):
    seconds, idle = defaultdict(list), {}
    for number in range(rounds + 1):
        for name, launch in launchers.items():
            with launch() as server:
                if number:  # The first start writes bytecode and makes the tables.
                    seconds[name].append(server.start_seconds)
                    quiet_cpu(server)
                    idle[name] = max(server.megabytes(), idle.get(name, 0))
    return seconds, idle


def measure_requests(running, call, rounds, concurrency):
    samples = defaultdict(list)
    for server in running.values():
        asyncio.run(load(server, call, concurrency, 1))
    for _ in range(rounds):
        for name, server in running.items():
            samples[name].append(milliseconds_per_request(server, call, concurrency))
    return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--concurrency", type=int, default=16)
    parser.add_argument("--peer-python", default=">=3.12", help="ogx needs Python 3.12 or later")
    arguments = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)  # For the client's and the upstream's open streams.
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16384) if most > 0 else 16384, most))

    with ExitStack() as stack:

        def folder():
            return Path(stack.enter_context(tempfile.TemporaryDirectory()))

        upstream = stack.enter_context(servers.upstream(folder()))
        launchers = {
            "kancha": partial(servers.kancha, folder(), upstream.url),
            "ogx": partial(servers.ogx, folder(), upstream.url, arguments.peer_python),
        }
        print("Timing starts", file=sys.stderr)
        seconds, idle = measure_starts(launchers, arguments.rounds)
        print(f"{'':16} {'Kancha':>10} {'peer':>19} {'ratio':>7} {'(range)':16} target")
        met = [report("start", "s", seconds, "ogx", START_TARGET), idle["kancha"] < IDLE_TARGET]
        verdict = "met" if met[-1] else "MISSED"
        figures = f"{idle['kancha']:12.0f} MB {'ogx':>8} {idle['ogx']:7.0f} MB"
        print(f"idle memory {figures} {'':24} under {IDLE_TARGET} MB {verdict}")

        running = {name: stack.enter_context(launch()) for name, launch in launchers.items()}
        for server in running.values():
            asyncio.run(load(server, partial(stored_response, read_back=True), 1, 0.2))
        running["litellm"] = stack.enter_context(servers.litellm(folder(), upstream.url))
        for name, (call, targets) in CASES.items():
            compared = {each: running[each] for each in ("kancha", *targets)}
            samples = measure_requests(compared, call, arguments.rounds, arguments.concurrency)
            met += [report(name, "ms", samples, peer, target) for peer, target in targets.items()]
        megabytes = asyncio.run(megabytes_with_open_streams(running["kancha"]))
        met.append(megabytes < OPEN_STREAMS_TARGET)
        verdict = "met" if met[-1] else "MISSED"
        print(f"{OPEN_STREAMS:,} open streams {megabytes:5.0f} MB {'':44} under {OPEN_STREAMS_TARGET} MB {verdict}")
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
