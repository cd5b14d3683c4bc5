"""MiniLM on onnxruntime. Importing this module loads numpy and the runtime.

Windows go through the network one at a time, each on one thread. An int8 model scales its activations by the range
of the whole batch, so in a batch a text's vector would depend on the texts beside it. Batches are also no faster than
one window on each core.
"""

import math
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read when the runtime loads.

import onnxruntime

WINDOW = 256  # What the model was tuned for; its tokenizer.json says 128.
MARKERS = 2  # [CLS] and [SEP]


class Encoder:
    """Safe to use from several threads at once."""

    def __init__(self, network: Path, tokenizer: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # Its errors are raised as well as printed.
        self._session = onnxruntime.InferenceSession(str(network), options, providers=["CPUExecutionProvider"])
        self.dimensions: int = self._session.get_outputs()[0].shape[-1]

    def sum_tokens(self, text: str) -> tuple[NDArray[np.float32], int]:
        """The sum of the vectors of the text's tokens, and their number. Sums of a text's parts add up."""
        start, *tokens, end = self._tokenizer.encode(text.encode(errors="replace").decode()).ids
        windows = max(1, math.ceil(len(tokens) / (WINDOW - MARKERS)))
        total = np.zeros(self.dimensions, np.float32)
        for window in np.array_split(np.array(tokens, np.int64), windows):
            ids = np.array([[start, *window, end]], np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            total += self._session.run(None, inputs)[0][0].sum(axis=0)
        return total, len(tokens) + MARKERS * windows
