"""What the names of GGUF files say: their quantisation, and the parts of a split model."""

import re
from collections.abc import Iterable

SPLIT = re.compile(r"-(\d{5})-of-(\d{5})(\.gguf)$", re.IGNORECASE)
PREFERRED = ("Q4_K_M", "Q4_K_S", "Q5_K_M", "Q4_0", "Q6_K", "Q8_0")
COMPANIONS = ("mmproj", "imatrix")  # GGUF files that come with a model and are not one.


def is_gguf(name: str) -> bool:
    return name.lower().endswith(".gguf")


def parts(file: str) -> list[str]:
    """Every file of the model that `file` belongs to, in order."""
    if not (split := SPLIT.search(file)):
        return [file]
    _, count, suffix = split.groups()
    return [f"{file[: split.start()]}-{number:05}-of-{count}{suffix}" for number in range(1, int(count) + 1)] or [file]


def models_among(files: Iterable[str]) -> list[str]:
    """The first file of each model that is there whole."""
    present = {file for file in files if is_gguf(file) and not any(word in file.lower() for word in COMPANIONS)}
    return sorted({parts(file)[0] for file in present if present.issuperset(parts(file))})


def choose(files: Iterable[str], wanted: str = "") -> str | None:
    """The model that `wanted` names, by file or by quantisation. With no wish, a good trade of size for quality."""
    models = sorted(models_among(files), key=len)
    if is_gguf(wanted):
        return first if (first := parts(wanted)[0]) in models else None
    for quantisation in [wanted] if wanted else PREFERRED:
        # An underscore may come before the name but not after it: Q4_K is not Q4_K_M.
        word = re.compile(rf"(?<![a-z0-9]){re.escape(quantisation)}(?!\w)", re.IGNORECASE)
        if found := next((model for model in models if word.search(model)), None):
            return found
    return models[0] if models and not wanted else None
