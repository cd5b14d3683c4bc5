import asyncio
import shutil

import pytest

from kancha.core.errors import DiskFullError, NotFoundError, UnavailableError
from kancha.core.home import kancha_home
from kancha.core.model import CallPiece, ToolChoice
from kancha.core.tool import ToolSpec
from kancha.models.local import machine
from kancha.models.local.auto import best_for_machine
from kancha.models.local.library import Library
from kancha.observability.activity import Activity, Notice
from tests.models.local.probes import SMOL, ask, children, until, with_template

TEMPLATE = """{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}\
{% if enable_thinking is not false %}{{ ' think' * 200 }}{% endif %}\
{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content or '' }}{% for call in m.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def leftovers():
    return [path for path in kancha_home().rglob("*") if path.is_file() and ".locks" not in path.parts]


def notices(reports):
    return [report.message for report in reports if isinstance(report, Notice)]


def split_copy(source, folder):
    """The same model in two files, with a template that has tools and a switch for thinking."""
    with_template(source, folder / "m-Q8_0.gguf", TEMPLATE, tensors_apart=1)
    return {path.name: path for path in folder.glob("*.gguf")}


@pytest.mark.parametrize(("gigabytes", "cores", "name"), [(16, 8, "1.7B"), (4, 8, "0.6B"), (16, 2, "0.6B")])
def test_auto_suits_the_machine(monkeypatch, gigabytes, cores, name):
    monkeypatch.setattr(machine, "memory", lambda: gigabytes * 2**30)
    monkeypatch.setattr(machine, "cores", lambda: cores)
    assert best_for_machine().name == f"Qwen3-{name}"


def test_a_containers_limits_count(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    (tmp_path / "memory.max").write_text("1000000\n")
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert (machine.memory(), machine.cores()) == (1_000_000, 1)


async def test_auto_stands_in_remembers_and_tries_again_when_asked(gguf, hub, build, reports):
    stand_in = kancha_home() / "models/HuggingFaceTB" / SMOL / gguf.name
    stand_in.parent.mkdir(parents=True)
    stand_in.symlink_to(gguf)
    best, provider = best_for_machine(), build()
    assert not (await provider.check(["auto"])).troubles
    profiles = await asyncio.gather(provider.chat("auto").profile(), provider.chat("auto").profile())
    assert {profile.name for profile in profiles} == {f"local/{SMOL}"}
    [notice] = notices(reports)
    assert all(words in notice for words in (best.name, "HTTP 403", SMOL, "kancha models pull auto"))

    hub.repos[best.repo] = {f"{best.name}-Q8_0.gguf": gguf}
    later = build()
    assert (await later.check(["auto"])).troubles["auto"].status == "degraded"
    assert (await later.chat("auto").profile()).name == f"local/{SMOL}"
    assert "standing in" in notices(reports)[1]
    assert len(hub.requests) == 1

    await Library(Activity()).pull("auto")
    assert not (await later.check(["auto"])).troubles
    assert (await later.chat("auto").profile()).name == f"local/{best.name}"
    shutil.rmtree(kancha_home())


async def test_a_split_model_with_tools_from_the_hub(gguf, hub, build, reports, tmp_path_factory, capfd):
    folder = tmp_path_factory.mktemp("split")
    hub.repos["acme/m"] = {**split_copy(gguf, folder), "m-Q4_K_M.gguf": b"not this one"}
    provider = build()
    model = provider.chat("acme/m:Q8_0")
    text, [finish] = await ask(model)
    assert "Paris" in text
    assert finish.usage.input_tokens < 50, "thinking is on"

    clock = ToolSpec("clock", "Tell the time. " * 10, {"type": "object", "properties": {}})
    assert (await ask(model, tools=[clock]))[1][-1].usage.input_tokens > finish.usage.input_tokens + 40
    _, [call, _] = await ask(model, tools=[clock], tool_choice=ToolChoice("required"), options={})
    assert call == CallPiece(0, name="clock", arguments="{}")

    downloaded = [report for report in reports if report.finished and report.unit == "bytes"]
    assert [report.done for report in downloaded] == [path.stat().st_size for path in sorted(folder.iterdir())]
    assert await provider.list_models() == ["auto", "acme/m/m-Q8_0-00001-of-00002.gguf"]
    assert (len(leftovers()), capfd.readouterr()) == (2, ("", ""))
    assert not any("agent/" in agent or not path.count("acme/m") for _, path, agent in hub.requests)
    shutil.rmtree(kancha_home())
    shutil.rmtree(folder)


async def test_two_processes_download_a_model_once(hub, reports):
    hub.repos["acme/m"] = {"m.gguf": b"x" * 1000}
    hub.may_finish.clear()
    activity = Activity()
    with activity.watch(reports.append):
        pulls = asyncio.gather(Library(activity).pull("acme/m"), Library(activity).pull("acme/m"))
        await until(lambda: any(report.task.startswith("Waiting") for report in reports))
        hub.may_finish.set()
        assert [entry.size for entry in await pulls] == [1000, 1000]
    assert len(hub.downloads) == 1


async def test_closing_stops_a_download_and_leaves_nothing(hub, build):
    hub.repos["acme/m"] = {"m.gguf": b"x" * 2**21}
    hub.may_finish.clear()
    provider = build()
    waiting = asyncio.create_task(provider.chat("acme/m").profile())
    await until(hub.half_sent.is_set)
    assert await provider.list_models() == ["auto"]
    await provider.close()
    assert (children(), leftovers()) == ([], [])
    with pytest.raises(UnavailableError, match="shutting down"):
        await waiting


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("acme/nothing", "HTTP 403.*HF_TOKEN"),
        ("acme/m:Q2_K", r"Choose from: m-Q8_0\.gguf\.$"),
        ("acme/torch", "has no GGUF file"),
    ],
)
async def test_what_the_hub_does_not_have(hub, build, name, expected):
    hub.repos = {"acme/m": {"m-Q8_0.gguf": b"", "../m-Q2_K.gguf": b""}, "acme/torch": {"model.safetensors": b""}}
    with pytest.raises(NotFoundError, match=expected):
        await build().chat(name).profile()
    assert not kancha_home().exists()


async def test_a_model_too_large_for_the_disk(hub, build):
    hub.repos["acme/m"], hub.claimed_size = {"m.gguf": b"xx"}, 2**60
    with pytest.raises(DiskFullError, match="Free some space"):
        await build().chat("acme/m").profile()
    assert not leftovers()


async def test_an_unreachable_hub(hub, build):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(UnavailableError, match=f"^Cannot download {SMOL}: .*Check the network and try again.$"):
        await build().chat("auto").profile()
    assert not leftovers()


async def test_downloads_can_be_turned_off(hub, build):
    with pytest.raises(UnavailableError, match="kancha models pull acme/m"):
        await build(download=False).chat("acme/m").profile()
    assert not hub.requests
