"""Vectors as search keeps them: float32 of length 1, so that a dot product is a cosine.

numpy is imported at first use. It would add a tenth to the start of a server that has no documents.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vectors: TypeAlias = "NDArray[np.float32]"


def unit(vectors: Vectors) -> Vectors:
    import numpy as np

    scaled: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return scaled


def to_bytes(vectors: Vectors) -> list[bytes]:
    return [row.tobytes() for row in unit(vectors).astype("<f4")]


def from_bytes(rows: Sequence[bytes]) -> Vectors:
    import numpy as np

    return np.frombuffer(b"".join(rows), "<f4").reshape(len(rows), -1)
