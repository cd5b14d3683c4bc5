"""CPU per step of Kancha's workflows beside llama-index-workflows, llama-agents-server and LangGraph.

    python benchmarks/workflows.py [--rounds 5]

Each measurement is a process of its own, on asyncio's own event loop, and rounds alternate between the libraries. The
durable cases all write SQLite in WAL mode, synced at each commit, in the system's temporary folder.
"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path

import peers

PEERS = [
    "llama-index-workflows==2.26.1",
    "llama-agents-server==0.8.0",
    "langgraph==1.3.6",
    "langgraph-checkpoint-sqlite==3.1.2",
]
# The name, the case, its size, the peer, and how many times less CPU Kancha must take.
COMPARISONS = [
    ("loop of 5,000, in memory", "loop", 5000, "llamaindex", 10),
    ("fan-out of 1,000, as a list", "list", 1000, "llamaindex", 50),
    ("fan-out of 1,000, by send_event", "send", 1000, "llamaindex", 50),
    ("loop of 1,000, durable", "durable", 1000, "llamaindex", 8),
    ("loop of 1,000, durable", "durable", 1000, "langgraph", 2),
]
MAX_GROWTH, MAX_WAITING_MB = 12, 50


def measure(library, case, size):
    python = sys.executable if library == "kancha" else peers.install("workflows", PEERS) / "bin/python"
    # With -P, so that this file does not hide the peer's package of the same name.
    command = [python, "-P", Path(__file__).with_name("workflow_cases.py"), library, case, str(size)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def spread(pairs):
    ratios = [larger / smaller for smaller, larger in pairs]
    return statistics.median(ratios), f"({min(ratios):.1f} to {max(ratios):.1f})"


def verdict(is_met):
    print("met" if is_met else "MISSED", flush=True)
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, met = range(parser.parse_args().rounds), []

    print(f"{'microseconds per step or branch':34} {'Kancha':>7} {'peer':>18} {'ratio':>7} {'(range)':18} target")
    for name, case, size, peer, target in COMPARISONS:
        pairs = [(measure("kancha", case, size), measure(peer, case, size)) for _ in rounds]
        ours, theirs = (statistics.median(side) / size * 1e6 for side in zip(*pairs, strict=True))
        ratio, within = spread(pairs)
        print(f"{name:34} {ours:7.0f} {peer:>11} {theirs:6.0f} {ratio:6.1f}x {within:18} {target}x", end=" ")
        met.append(verdict(ratio >= target))
    for name, case in (("as a list", "list"), ("by send_event", "send")):
        ratio, within = spread([(measure("kancha", case, 1000), measure("kancha", case, 10_000)) for _ in rounds])
        print(f"{f'fan-out of 10,000 over 1,000, {name}':61} {ratio:6.1f}x {within:18} at most {MAX_GROWTH}x", end=" ")
        met.append(verdict(ratio <= MAX_GROWTH))
    megabytes = measure("kancha", "waiting", 10_000)
    print(f"{'10,000 waiting runs add':34} {megabytes:7.1f} MB {'':43} under {MAX_WAITING_MB} MB", end=" ")
    met.append(verdict(megabytes < MAX_WAITING_MB))
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
