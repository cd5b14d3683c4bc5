"""The child process that serves one GGUF: llama.cpp's server on a Unix socket."""

import threading
from pathlib import Path

from kancha.core.items import Json
from kancha.models.local.child import Parent

CPU_BATCH = 128  # The engine notices a closed stream only between batches of the prompt.
PROMPT_CACHE_MB = 256
SPARE_CONNECTIONS = 4


def serve(job: Json) -> object:
    import xllamacpp  # Here, so that a missing system library can be reported.

    params = xllamacpp.CommonParams()
    params.model.path = job["model"]
    params.hostnames, params.api_keys = [job["socket"]], [job["key"]]
    params.ui = params.endpoint_slots = False
    params.offline = True
    params.verbosity = 1  # Errors only.

    # Slots that shared one context would fail each other's requests when it filled up.
    params.n_parallel, params.kv_unified = job["parallel"], False
    params.n_ctx = job["context_tokens"] * job["parallel"]
    params.n_threads_http = job["parallel"] + SPARE_CONNECTIONS
    params.cache_ram_mib = PROMPT_CACHE_MB

    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = job["threads"]
    if job["gpu_layers"] is not None:
        params.n_gpu_layers = job["gpu_layers"]
    gpus = [device for device in xllamacpp.get_device_info() if device["type"].name.endswith("GPU")]
    if not gpus or job["gpu_layers"] == 0:
        params.n_batch = params.n_ubatch = CPU_BATCH

    params.prefill_assistant = False  # A conversation may end with the assistant's turn without asking for more of it.
    params.enable_reasoning = 0
    params.default_template_kwargs = {"enable_thinking": "false"}
    return xllamacpp.Server(params)


def main() -> None:
    parent = Parent()
    parent.scratch = Path(parent.job["socket"]).parent
    try:
        with parent.guarded():
            _server = serve(parent.job)
    except ImportError as error:
        parent.report(failed="import", cause=str(error))
    except RuntimeError as error:
        parent.report(failed="load", cause=str(error))
    else:
        parent.report(ready=True)
        threading.Event().wait()
    parent.exit()


if __name__ == "__main__":
    main()
