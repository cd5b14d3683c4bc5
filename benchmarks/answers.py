"""How often the quotes, and a local model's answer, hold the right answer.

    python benchmarks/answers.py DATA [--sample 200] [--model local/SmolLM2-135M-Instruct]

DATA is a folder in BEIR layout whose queries carry `metadata.answers`, such as XQuAD English. Each paragraph becomes a
file, and the questions go through `Project` with default settings. A text holds the answer when it has the answer's
words in order, ignoring case, punctuation and articles.
"""

import argparse
import asyncio
import json
import random
import re
import statistics
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.progress import track

from kancha import Project

QUOTES_TARGET, ANSWERS_TARGET = 0.88, 0.60
CONFIG = """
version: 1
name: answers
knowledge: {corpus: {}}
datasets: {corpus: {path: docs, knowledge: corpus}}
agents:
  helper: {model: local/auto, instructions: Answer from the documents., knowledge: [corpus]}
"""


def words(text):
    return " " + " ".join(word for word in re.findall(r"\w+", text.lower()) if word not in ("a", "an", "the")) + " "


def holds(text, query):
    return any(words(answer) in words(text) for answer in query["metadata"]["answers"])


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line]


def with_progress(items, name):
    return track(items, name, console=Console(stderr=True), transient=True)


def share(flags):
    """A proportion with its 95% Wilson interval."""
    n = len(flags)
    if not n:
        return "none"
    p, z2 = sum(flags) / n, 1.96**2
    middle, half = (p + z2 / (2 * n)) / (1 + z2 / n), (z2 * (p * (1 - p) / n + z2 / (4 * n * n))) ** 0.5 / (1 + z2 / n)
    return f"{p:.1%} ({middle - half:.1%} to {middle + half:.1%}) of {n}"


async def measure_quotes(project, queries):
    right, refused, seconds = [], [], []
    for query in with_progress(queries, "Quoting"):
        began = time.perf_counter()
        found = await project.search(query["text"])
        seconds.append(time.perf_counter() - began)
        right.append(found.relevant and any(holds(quote["text"], query) for quote in found.quotes))
        refused.append(not found.relevant)
    print(f"Quotes hold the answer:   {share(right)}; target {QUOTES_TARGET:.0%}")
    print(f"  wrongly found nothing:  {share(refused)}")
    print(f"  median time:            {statistics.median(seconds):.2f} s")
    return statistics.mean(right) >= QUOTES_TARGET


async def measure_answers(project, queries):
    right, cited, lengths = [], [], []
    for query in with_progress(queries, "Answering"):
        reply = await project.agent("helper").run(query["text"])
        # The nearest passages of a refusal may hold the answer, but no model gave it.
        right.append(bool(reply.usage.output_tokens) and holds(reply.text, query))
        cited.append(bool(reply.citations))
        lengths.append(len(reply.text.split()))
    print(f"Answers hold the answer:  {share(right)}; target {ANSWERS_TARGET:.0%}")
    print(f"  those with a citation:  {share([ok for ok, has in zip(right, cited, strict=True) if has])}")
    print(f"  those without:          {share([ok for ok, has in zip(right, cited, strict=True) if not has])}")
    print(f"  median length:          {statistics.median(lengths):.0f} words")
    return statistics.mean(right) >= ANSWERS_TARGET


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sample", type=int, default=200, help="how many questions the model answers")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", default="local/SmolLM2-135M-Instruct")
    arguments = parser.parse_args()
    queries = read_lines(arguments.data / "queries.jsonl")

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kancha.yaml").write_text(CONFIG)
        Path(folder, "docs").mkdir()
        for number, paragraph in enumerate(read_lines(arguments.data / "corpus.jsonl")):
            Path(folder, "docs", f"doc{number}.txt").write_text(paragraph["text"], encoding="utf-8")
        async with Project.open(folder, overrides={"agents": {"helper": {"model": arguments.model}}}) as project:
            await project.process("corpus")
            met = await measure_quotes(project, queries)
            if sample := random.Random(arguments.seed).sample(queries, min(arguments.sample, len(queries))):
                met &= await measure_answers(project, sample)
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(asyncio.run(main()))
