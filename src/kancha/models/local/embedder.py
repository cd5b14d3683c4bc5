"""Local embeddings, spread over the cores in steps short enough to cancel or to let a query in between."""

import asyncio
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TYPE_CHECKING

from kancha.core.errors import UnavailableError
from kancha.core.model import Embeddings
from kancha.models.local import machine
from kancha.models.local.once import Once
from kancha.models.local.sources import Source
from kancha.models.local.store import Store, Stored

if TYPE_CHECKING:
    from kancha.models.local.encoder import Encoder

PIECE_CHARACTERS = 8000


class LocalEmbedder:
    def __init__(self, name: str, source: Source, store: Store, threads: int | None) -> None:
        self.name = name
        self._source = source
        self._store = store
        self._threads = threads or 0
        self._loading = Once(self._load)

    async def embed(self, texts: Sequence[str]) -> Embeddings:
        encoder, pool = await self._loading.get()
        import numpy as np  # Loaded by now, and not on the event loop.

        vectors, tokens = np.zeros((len(texts), encoder.dimensions), np.float32), 0
        loop = asyncio.get_running_loop()
        steps = (
            (row, loop.run_in_executor(pool, encoder.sum_tokens, piece))
            for row, text in enumerate(texts)
            for piece in _pieces(text)
        )
        running = deque(islice(steps, 2 * self._threads))  # Each thread has its next step waiting.
        try:
            while running:
                row, step = running.popleft()
                vector, count = await step
                vectors[row] += vector
                tokens += count
                running.extend(islice(steps, 1))
        finally:
            for _, step in running:
                step.cancel()
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return Embeddings(vectors, tokens)

    async def close(self) -> None:
        # The pool's threads end when the last call that is using them does.
        await self._loading.close()
        self._loading.forget()

    async def _load(self) -> "tuple[Encoder, ThreadPoolExecutor]":
        encoder = await asyncio.to_thread(_open, await self._store.fetch(self._source))
        self._threads = self._threads or machine.threads()
        return encoder, ThreadPoolExecutor(self._threads, "kancha-embed")


def _open(stored: Stored) -> "Encoder":
    try:
        from kancha.models.local.encoder import Encoder
    except ImportError as error:
        raise UnavailableError(f"Local embeddings cannot start: {error}. Reinstall Kancha.") from error
    try:
        return Encoder(*stored.files)
    except Exception as error:  # Neither library has an error class of its own to catch.
        name = stored.source.name
        raise UnavailableError(
            f"The files of {name} are damaged. Run `kancha models remove {name}` and try again."
        ) from error


def _pieces(text: str) -> Iterator[str]:
    """Cut a very long text between words, which does not change its tokens."""
    start = 0
    while len(text) - start > PIECE_CHARACTERS:
        limit = start + PIECE_CHARACTERS
        space = text.rfind(" ", limit - PIECE_CHARACTERS // 2, limit)
        end = space if space > 0 else limit
        yield text[start:end]
        start = end
    yield text[start:]
