import asyncio
import subprocess
import sys

import numpy as np
import pytest

from kancha.core.errors import NotFoundError, UnavailableError

MINILM = "all-MiniLM-L6-v2"


@pytest.fixture
def embedder(build):
    return build().embedder(MINILM)


async def test_vectors_have_unit_length_and_follow_meaning(embedder):
    result = await embedder.embed(["a cat", "a kitten", "tax law"])
    cat, kitten, law = result.vectors
    assert embedder.name == f"local/{MINILM}"
    assert (result.vectors.shape, result.vectors.dtype, result.tokens) == ((3, 384), np.float32, 12)
    assert np.allclose(np.linalg.norm(result.vectors, axis=1), 1)
    assert cat @ kitten > 0.7 > 0.3 > cat @ law


async def test_a_vector_does_not_depend_on_its_neighbours(embedder):
    alone = await embedder.embed(["Leave is 25 days."])
    among = await embedder.embed(["Something else, and rather longer.", "Leave is 25 days.", "x"])
    assert np.array_equal(alone.vectors[0], among.vectors[1])


async def test_the_end_of_a_long_text_counts(embedder):
    start, end = "the tax law " * 400, "a small kitten " * 400
    whole, head, kitten = (await embedder.embed([start + end, start, "a small kitten"])).vectors
    assert whole @ kitten > head @ kitten + 0.2
    assert 2400 < (await embedder.embed([start + end])).tokens < 2430


async def test_odd_texts(embedder):
    assert (await embedder.embed([])).vectors.shape == (0, 384)
    assert np.isfinite((await embedder.embed(["", " ", "\0", "\ud800", "x" * 20_000, "猫"])).vectors).all()


async def test_a_query_gets_past_a_long_job_which_can_be_cancelled(embedder):
    job = asyncio.create_task(embedder.embed(["word " * 200] * 20_000))
    await embedder.embed(["warm"])
    await embedder.embed(["query"])
    assert job.cancel()
    await asyncio.wait([job], timeout=5)
    assert job.cancelled()


async def test_an_unknown_model_names_the_known_ones(build):
    with pytest.raises(NotFoundError, match=f"local/{MINILM}"):
        build().embedder("auto")


async def test_damaged_files_say_how_to_replace_them(hub, build):
    hub.repos[f"Xenova/{MINILM}"] = {"onnx/model_quantized.onnx": b"junk", "tokenizer.json": b"junk"}
    with pytest.raises(UnavailableError, match=f"kancha models remove {MINILM}"):
        await build().embedder(MINILM).embed(["x"])


def test_an_unused_provider_imports_nothing_heavy():
    script = f"""
import pathlib, sys
from kancha.models.local.provider import LocalProvider, ProviderContext
from kancha.observability.activity import Activity
provider = LocalProvider(LocalProvider.Settings(), ProviderContext("local", pathlib.Path(), Activity()))
provider.chat("auto"), provider.embedder("{MINILM}")
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "huggingface_hub", "onnxruntime", "tokenizers", "xllamacpp", "psutil"} & set(loaded)
