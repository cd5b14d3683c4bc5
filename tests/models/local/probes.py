"""Ways to call a local model and to see its processes."""

import asyncio
from contextlib import suppress

import gguf
import psutil

from kancha.core.items import message
from kancha.core.model import ModelRequest, Text

SMOL = "SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France?"
ENDLESS = {"max_tokens": 3000, "ignore_eos": True}


def request(prompt=QUESTION, **fields):
    turns = [message("user", prompt)] if isinstance(prompt, str) else prompt
    return ModelRequest(turns, **{"options": {"max_tokens": 8}, **fields})


async def ask(model, prompt=QUESTION, **fields):
    """The reply's text, and its other deltas."""
    deltas = [delta async for batch in model.stream(request(prompt, **fields)) for delta in batch]
    return "".join(d.text for d in deltas if isinstance(d, Text)), [d for d in deltas if not isinstance(d, Text)]


def with_template(source, path, template, tensors_apart=0):
    """A copy of a model with another chat template, and with its last `tensors_apart` in a second file."""
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(path, "llama", split_max_tensors=tensors_apart and len(reader.tensors) - tensors_apart)
    for name, field in reader.fields.items():
        if not name.startswith(("GGUF.", "general.architecture", "tokenizer.chat_template")):
            writer.add_key_value(name, field.contents(), *field.types)
    writer.add_chat_template(template)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def children(parent=None):
    """Engines and downloads, and any processes of theirs."""
    found = []
    for process in psutil.Process(parent).children(recursive=True):
        with suppress(psutil.Error):
            if any(word.startswith("kancha.models.local.") for word in process.cmdline()):
                found.append(process)
    return found


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


async def until(condition):
    async with asyncio.timeout(15):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value
