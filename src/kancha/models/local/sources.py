"""Where on the hub each model comes from."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from kancha.models.local import gguf_files

AUTO = "auto"
SEGMENT = r"\w[\w.+-]{0,127}"
HUB_NAME = re.compile(
    rf"(?P<repo>{SEGMENT}/{SEGMENT})(?::(?P<quant>{SEGMENT})|/(?P<file>(?:{SEGMENT}/){{0,4}}{SEGMENT}\.gguf))?",
    re.ASCII,
)
ONNX_FILES = ["onnx/model_quantized.onnx", "tokenizer.json"]
SAFETENSORS_FILES = ["model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"]


@dataclass(frozen=True, slots=True)
class Source:
    """`wanted` is a GGUF's file name or quantisation. A `safetensors` model is converted to that file."""

    name: str
    repo: str
    wanted: str = ""
    format: Literal["gguf", "safetensors", "onnx"] = "gguf"

    def select(self, files: Collection[str]) -> list[str]:
        """The files of this model, the main one first, or none unless all of them are among `files`."""
        if self.format == "onnx":
            return ONNX_FILES if set(ONNX_FILES) <= set(files) else []
        first = gguf_files.choose(files, self.wanted)
        return gguf_files.parts(first) if first else []


QWEN = Source("Qwen3-1.7B", "Qwen/Qwen3-1.7B-GGUF", "Q8_0")
SMALL_QWEN = Source("Qwen3-0.6B", "Qwen/Qwen3-0.6B-GGUF", "Q8_0")
SMOL = Source(
    "SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct", "SmolLM2-135M-Instruct-Q8_0.gguf", "safetensors"
)
MINILM = Source("all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2", format="onnx")

CHAT_MODELS = {source.name: source for source in (QWEN, SMALL_QWEN, SMOL)}
EMBEDDING_MODELS = {MINILM.name: MINILM}
SHORT_NAMES = CHAT_MODELS | EMBEDDING_MODELS


def find_source(name: str) -> Source | None:
    """Read a short name, `OWNER/REPO`, `OWNER/REPO:QUANT` or `OWNER/REPO/FILE.gguf`."""
    for source in SHORT_NAMES.values():
        if name.lower() in (source.name.lower(), source.repo.lower()):
            return source
    match = HUB_NAME.fullmatch(name)
    if not match or gguf_files.is_gguf(match["repo"]):
        return None
    return Source(name, match["repo"], match["quant"] or match["file"] or "")
