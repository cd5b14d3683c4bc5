import asyncio
import json
import signal
import subprocess
import sys

import pytest

from kancha.core.errors import UnavailableError
from kancha.models.local import pool
from tests.models.local.probes import ENDLESS, SMOL, ask, children, is_alive, request, until

PARENT = f"""
import asyncio, pathlib
from kancha.models.local.provider import LocalProvider, ProviderContext
from kancha.observability.activity import Activity

async def main():
    provider = LocalProvider(LocalProvider.Settings(), ProviderContext("local", pathlib.Path(), Activity()))
    try:
        await provider.chat("{SMOL}").profile()
        print("ready", flush=True)
        await asyncio.sleep(60)
    finally:
        await provider.close()

asyncio.run(main())
"""
# Like the real engine while it loads a large model, this holds the interpreter's lock.
SLOW_ENGINE = (
    "import ctypes, pathlib; pathlib.Path(__file__).with_name('loading').touch(); ctypes.PyDLL(None).sleep(60)"
)

pytestmark = pytest.mark.usefixtures("gguf")


@pytest.fixture
def fake_engine(tmp_path, monkeypatch):
    def install(source):
        (tmp_path / "xllamacpp.py").write_text(source)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    return install


async def test_first_uses_share_one_start_and_close_leaves_nothing(build, temp, reports, capfd):
    provider = build()
    impatient, *others = [asyncio.create_task(ask(provider.chat(SMOL))) for _ in range(4)]
    await until(children)
    impatient.cancel()
    assert all("Paris" in text for text, _ in await asyncio.gather(*others))
    assert [report.task for report in reports if report.finished] == [f"Loading {SMOL}"]
    assert len(children()) == 1

    await provider.close()
    assert (children(), list(temp.iterdir()), capfd.readouterr()) == ([], [], ("", ""))
    with pytest.raises(UnavailableError, match="shutting down"):
        await ask(provider.chat(SMOL))


async def test_a_crash_fails_the_reply_and_the_next_one_works(build, temp):
    model = build().chat(SMOL)
    stream = model.stream(request(options=ENDLESS))
    await anext(stream)
    children()[0].kill()
    with pytest.raises(UnavailableError, match=r"middle of its reply \(signal 9"):
        _ = [deltas async for deltas in stream]
    assert "Paris" in (await ask(model))[0]

    children()[0].kill()
    assert all("Paris" in text for text, _ in await asyncio.gather(ask(model), ask(model), ask(model)))
    assert (len(children()), len(list(temp.iterdir()))) == (1, 1)


async def test_a_model_that_keeps_crashing_gets_a_rest(build, fake_engine, monkeypatch, temp):
    fake_engine("import os; os.kill(os.getpid(), 9)")
    provider = build()
    for expected in ["out of memory"] * 3 + ["crashed 3 times"]:
        with pytest.raises(UnavailableError, match=expected):
            await provider.chat(SMOL).profile()
    assert "crashed 3 times" in (await provider.check()).detail

    monkeypatch.setattr(pool, "CRASH_WINDOW_SECONDS", 0)
    with pytest.raises(UnavailableError, match="out of memory"):
        await provider.chat(SMOL).profile()
    assert not list(temp.iterdir())


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("loading", [False, True])
async def test_the_engine_dies_with_its_parent(fake_engine, tmp_path, temp, how, loading):
    if loading:
        fake_engine(SLOW_ENGINE)
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        try:
            await until((tmp_path / "loading").exists if loading else parent.stdout.readline)
            family = children(parent.pid)
        finally:
            parent.send_signal(how)
    assert family
    await until(lambda: not any(map(is_alive, family)) and not list(temp.iterdir()))


async def test_a_busy_model_keeps_its_place_and_an_idle_one_makes_way(build, root, gguf):
    (root / "other.gguf").symlink_to(gguf)
    provider = build(max_loaded=1, context_tokens=600, parallel=1, threads=1, gpu_layers=0)
    stream = provider.chat(SMOL).stream(request(options=ENDLESS))
    await anext(stream)
    [first] = children()
    waiting = asyncio.create_task(provider.chat("other.gguf").profile())
    await anext(stream)
    assert (waiting.done(), children()) == (False, [first])

    await stream.aclose()
    profile = await waiting
    assert profile.name == "local/other.gguf"
    assert profile.passage_tokens < 300
    assert (is_alive(first), len(children())) == (False, 1)


async def test_a_missing_libgomp_names_the_package(build, fake_engine):
    cause = "libgomp.so.1: cannot open shared object file: No such file or directory"
    fake_engine(f"raise ImportError({json.dumps(cause)})")
    with pytest.raises(UnavailableError, match="apt install libgomp1"):
        await build().chat(SMOL).profile()


@pytest.mark.parametrize(("length", "cause"), [(0, "magic"), (5_000_000, "corrupted or incomplete")])
async def test_a_corrupt_file_is_explained_in_one_line(build, root, gguf, temp, length, cause):
    with gguf.open("rb") as whole:
        (root / "bad.gguf").write_bytes(whole.read(length))
    with pytest.raises(UnavailableError, match=rf"^Cannot load bad.gguf: .*{cause}.*whole GGUF file.*\.$"):
        await build().chat("bad.gguf").profile()
    assert (children(), list(temp.iterdir())) == ([], [])
