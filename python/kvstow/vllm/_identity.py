"""All that decides the bytes of a rank's state, apart from the request."""

import hashlib
import json
import platform
import time
from pathlib import Path
from typing import Any

import torch
import vllm
from vllm import envs
from vllm.platforms import current_platform

from .._model_files import model_files, stamp
from .._serving import Settings
from ..errors import InvalidError
from ._groups import Groups

# By the part of vLLM's configuration that has them. Blocks and shapes come from the layers' specs.
_SETTINGS = {
    # Some kinds of RoPE depend on max_model_len.
    "model_config": "dtype quantization quantization_config max_model_len disable_sliding_window"
    " model_impl model_class_overrides code_revision runner convert",
    "cache_config": "cache_dtype kv_cache_layout kv_sharing_fast_prefill",
    "attention_config": "indexer_kv_dtype use_non_causal",
    "parallel_config": "tensor_parallel_size pipeline_parallel_size",
    "speculative_config": "method",
}
_MEDIA_SETTINGS = (
    "media_io_kwargs mm_processor_kwargs mm_encoder_attn_dtype video_pruning_rate"
    " video_pruning_method"
)
_ADAPTER_SETTINGS = "lora_dtype target_modules enable_tower_connector_lora"
# These reorder the inside of a page, and may leave its shape as it is.
_ENVIRONMENT = "VLLM_ROCM_SHUFFLE_KV_CACHE_LAYOUT VLLM_SSM_CONV_STATE_LAYOUT"

# The loaders that read the model's own files.
_FILE_FORMATS = (
    "auto hf mistral pt safetensors fastsafetensors instanttensor gguf bitsandbytes sharded_state"
    " runai_streamer runai_streamer_sharded"
)
_NOT_CONFIGURATION = frozenset({"_name_or_path", "_commit_hash", "transformers_version"})


def _pick(section: Any, names: str) -> dict[str, Any]:
    return {name: getattr(section, name) for name in names.split()} if section else {}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(v) for key, v in value.items() if key not in _NOT_CONFIGURATION}
    return sorted(map(str, value)) if isinstance(value, set | frozenset) else value


def _check_unchanged(path: Path, started_ns: int) -> None:
    """vLLM has read the files long before kvstow does. What it downloads never changes."""
    for file in model_files(path).values() if path.exists() else ():
        if started_ns < stamp(file)[-1] <= time.time_ns():
            raise InvalidError(
                f"{file} was written while vLLM started, so kvstow cannot tell which weights it has"
                ' loaded. Start it again, or give kvstow the setting "weights"'
            )


def _model(model: Any, config: Any, settings: Settings) -> dict[str, Any]:
    loading = config.load_config
    if loading.load_format == "dummy":
        weights = f"random from {model.seed}".encode()
    elif loading.load_format in _FILE_FORMATS.split() or settings.weights:
        source = model.model_weights or model.model
        weights = settings.weights_digest(source, model.revision, loading.download_dir)
        if not settings.weights:
            # The id is the time of the start, to which Ray's replicas add "_dp" and their number.
            _check_unchanged(Path(source), started_ns=int(config.instance_id.partition("_")[0]))
    else:
        raise InvalidError(
            f"kvstow cannot see the weights that the load format {loading.load_format} reads. Give "
            'it the setting "weights": a name that you change whenever they change'
        )
    return {"weights": weights.hex(), "configuration": model.hf_config.to_dict()}


def _kernels(config: Any, groups: Groups) -> list[object]:
    """Attention kernels arrange a page's inside as they like, and differently on other hardware."""
    layers = config.compilation_config.static_forward_context
    names = [name for group in groups for name in group.specs if name in layers]
    backends = [layers[name].get_attn_backend().get_name() for name in names]
    if current_platform.is_cpu():
        return [backends, platform.machine(), torch.cpu._is_amx_tile_supported()]
    return [backends, current_platform.device_name, current_platform.get_device_capability()]


def identity(config: Any, groups: Groups, settings: Settings, tensors: dict[str, Any]) -> bytes:
    models = [config.model_config]
    if draft := getattr(config.speculative_config, "draft_model_config", None):
        models.append(draft)
    described = {
        "release": vllm.__version__,
        "models": [_plain(_model(model, config, settings)) for model in models],
        "settings": {
            part: _pick(getattr(config, part), names) for part, names in _SETTINGS.items()
        },
        "media": _pick(config.model_config.multimodal_config, _MEDIA_SETTINGS),
        "adapters": _pick(config.lora_config, _ADAPTER_SETTINGS),
        "groups": [repr(group) for group in groups],
        "kernels": _kernels(config, groups),
        "environment": _pick(envs, _ENVIRONMENT),
        # Kernels may see a block as several smaller ones, which changes the order of its bytes.
        "pages": [tensors[name].shape[1:] for group in groups for name in group.specs],
    }
    return hashlib.sha256(
        json.dumps(_plain(described), sort_keys=True, default=str).encode()
    ).digest()
