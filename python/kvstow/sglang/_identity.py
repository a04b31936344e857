"""What decides the bytes of SGLang's state, besides the prompt. Its page keys cover only that."""

import functools
import hashlib
import os
import re
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._model_files import files_digest, find_folder
from .._serving import Settings
from ..errors import InvalidError
from ._release import release

# SGLang has hundreds of arguments and adds more in each release, so these are parts of names.
_DECIDING = re.compile(
    "|".join(
        (
            r"dtype|quant|fp4|int8|mamba_cache|kt_method",  # Precision.
            r"(attention|attn|prefill|decode|mamba)_backend|kv_layout",  # The order within a page.
            r"model_impl|model_config_parser|override_args|context_length|is_embedding|loop",
            r"bounded_replay|dllm_algorithm|speculative_algorithm|pp_layer_partition",
            r"mm_process_config|image_processor|embedding_interpolation|weight_version$",
        )
    )
)
_ENVIRONMENT = (
    "SGLANG_PP_LAYER_PARTITION",
    "SGLANG_AITER_KV_CACHE_LAYOUT",
    "SGLANG_DSV4_KV_LAYOUT",
    "SGLANG_DSV4_COMPRESSED_KV_LAYOUT",
)
# Arguments that name a file whose content counts.
_FILES = ("quantization_param_path", "decrypted_config_file", "decrypted_draft_config_file")
# With these the weights do not come from the model's files, though some may lie there.
_NOT_FROM_FILES = ("dummy", "remote", "remote_instance")

weights_changed = threading.Event()


def _weights(arguments: Mapping[str, Any], settings: Settings) -> list[bytes]:
    if arguments["load_format"] in _NOT_FROM_FILES and not settings.weights:
        raise InvalidError(
            f"kvstow cannot read weights of the load format {arguments['load_format']}. Give it "
            'the setting "weights": a name that you change whenever they change'
        )
    models = [
        (arguments["model_path"], arguments["revision"]),
        (arguments["speculative_draft_model_path"], arguments["speculative_draft_model_revision"]),
        (arguments["kt_weight_path"], None),
    ]
    folder = arguments["download_dir"]
    return [settings.weights_digest(model, version, folder) for model, version in models if model]


def _adapters(arguments: Mapping[str, Any]) -> list[bytes]:
    """The keys cover only the name and the path of these. An adapter that is loaded later gets a
    random name in them, and so never meets another's state."""
    paths = [adapter["lora_path"] for adapter in arguments["lora_paths"] or ()]
    return [files_digest(find_folder(path, "adapter_config.json")) for path in paths]


def engine_identity(arguments: Mapping[str, Any], settings: Settings) -> bytes:
    deciding = {name: value for name, value in arguments.items() if _DECIDING.search(name)}
    for name in _FILES:
        deciding[name] = arguments[name] and Path(arguments[name]).read_bytes()
    facts = (
        release(),
        _weights(arguments, settings),
        _adapters(arguments),
        sorted(deciding.items()),
        [os.environ.get(name) for name in _ENVIRONMENT],
    )
    return hashlib.sha256(repr(facts).encode()).digest()


@functools.cache
def watch_weights(updater: Any) -> None:
    """SGLang does not tell a back end that it replaces its weights, and its keys stay the same. But
    each way of doing so first asks this method of `updater`'s class for the models to write to."""
    select_runners = updater._select_runners

    @functools.wraps(select_runners)
    def noting(*arguments: Any, **named: Any) -> Any:
        weights_changed.set()
        return select_runners(*arguments, **named)

    updater._select_runners = noting
