from pydantic import Field

from kancha.config.schema import LOCAL, ProviderSettings
from kancha.config.values import ProjectPath


class LocalSettings(ProviderSettings):
    type: str = LOCAL
    """The kind of provider."""
    context_tokens: int = Field(default=4096, ge=256, le=2**20)
    """The most tokens in one request, prompt and reply together. A model trained for fewer gets fewer."""
    parallel: int = Field(default=2, ge=1, le=64)
    """How many requests a chat model answers at once. Each takes memory for a whole context; others wait."""
    threads: int | None = Field(default=None, ge=1, le=512)
    """CPU threads for each model; by default, one for each core, up to 8."""
    gpu_layers: int | None = Field(default=None, ge=0, le=10_000)
    """Layers to put on the GPU, if the installed engine has one; by default, as many as fit."""
    max_loaded: int = Field(default=2, ge=1)
    """The most chat models in memory. The one that has been idle longest makes way for another."""
    folder: ProjectPath | None = None
    """A folder of GGUF files, which `local/NAME` may reach as well as those inside the project."""
    files: dict[str, ProjectPath] = Field(default_factory=dict)
    """Names for GGUF files anywhere on this machine: `mine: /srv/x.gguf` makes `local/mine`."""
    download: bool = True
    """Whether using a model may download it. If not, only `kancha models pull` does."""
