"""Says why a call must go around the store: its state would not follow from the token ids alone."""

import copy
import re
from typing import Any

import torch
import transformers

from ._model import Model

_MEDIA_TOKEN = re.compile(r"(image|img|video|audio|speech)(_[a-z]+)?_token_(id|index)")
# Arguments of generate that act on logits or tokens, never on the cache.
_HARMLESS = frozenset(
    {
        *("generation_config", "logits_processor", "stopping_criteria", "streamer", "tokenizer"),
        *("prefix_allowed_tokens_fn", "negative_prompt_ids", "negative_prompt_attention_mask"),
        *("logits_to_keep", "trust_remote_code"),
    }
)
_OTHER_DECODING = (
    *("use_mtp", "prompt_lookup_num_tokens", "assistant_early_exit", "penalty_alpha"),
    *("dola_layers", "constraints", "force_words_ids", "token_healing"),
)


def _media_tokens(model: Model) -> dict[str, int]:
    fields = vars(model.core.config).items()
    return {key: value for key, value in fields if type(value) is int and _MEDIA_TOKEN.match(key)}


def for_adapters(model: Model) -> str | None:
    for name, config in getattr(model.outer, "peft_config", {}).items():
        if config.is_prompt_learning:
            return f"the adapter {name!r} adds virtual tokens to the prompt"
        if getattr(config, "alora_invocation_tokens", None) or config.peft_type == "XLORA":
            return f"the adapter {name!r} acts on a token according to later ones"
    return None


def for_tokens(model: Model, ids: torch.Tensor) -> str | None:
    limit = model.rope_limit()
    if limit is not None and ids.shape[1] >= limit:
        return f"the model's RoPE depends on the conversation's length from {limit} tokens on"
    for name, token in _media_tokens(model).items():
        if (ids == token).any():
            return f"the prompt holds media ({name}), which its token ids do not identify"
    return None


def generation_config(model: Model, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The settings that generate will use, and the arguments that are not settings."""
    config = copy.copy(kwargs.get("generation_config") or transformers.GenerationConfig())
    for name, value in vars(model.core.generation_config).items():
        if getattr(config, name, None) is None:
            setattr(config, name, value)
    others = {}
    for name, value in kwargs.items():
        if hasattr(config, name):
            setattr(config, name, value)
        elif value is not None and value is not False and name not in _HARMLESS:
            others[name] = value
    return config, others


def for_settings(config: Any) -> str | None:
    if (config.num_beams or 1) > 1:
        return "beam search keeps a batch of beams (num_beams)"
    if (config.num_return_sequences or 1) > 1:
        return "num_return_sequences makes a batch"
    if config.use_cache is False:
        return "use_cache is off"
    if config.cache_implementation not in (None, "dynamic", "hybrid"):
        return f"cache_implementation is {config.cache_implementation!r}, not a DynamicCache"
    for name in ("output_attentions", "output_hidden_states"):
        if getattr(config, name):
            return f"{name} needs the model to read the whole prompt"
    for name in _OTHER_DECODING:
        if getattr(config, name, None):
            return f"{name} has generate manage the prompt or the cache in its own way"
    return None


def _is_default(model: Model, name: str, value: Any, ids: torch.Tensor) -> bool:
    if not isinstance(value, torch.Tensor) or value.shape != ids.shape:
        return False
    if name == "attention_mask":
        return bool((value == 1).all())
    if name == "position_ids":
        return bool((value == torch.arange(ids.shape[1], device=value.device)).all())
    # Processors mark text with zeros. To a text model, token types are embeddings of their own.
    marks_media = name in ("token_type_ids", "mm_token_type_ids") and bool(_media_tokens(model))
    return marks_media and not value.any()


def for_inputs(model: Model, config: Any, ids: Any, inputs: dict[str, Any]) -> str | None:
    if ids is None:
        return f"there are no input_ids, only {', '.join(inputs) or 'the first token'}"
    if not isinstance(ids, torch.Tensor) or ids.dim() != 2 or not ids.numel():
        return "input_ids is not a tensor of 1 x n tokens"
    if len(ids) != 1:
        return f"input_ids is a batch of {len(ids)}, and kvstow parks one conversation at a time"
    for name, value in inputs.items():
        if not _is_default(model, name, value, ids):
            return f"{name} may change the state, and is not part of the key"
    if "attention_mask" not in inputs and config.pad_token_id is not None:
        ends = config.eos_token_id if config.eos_token_id is not None else []
        pad = int(config.pad_token_id)
        if pad not in torch.as_tensor(ends).flatten().tolist() and (ids == pad).any():
            return "generate would infer an attention_mask from the pad tokens in input_ids"
    return None
