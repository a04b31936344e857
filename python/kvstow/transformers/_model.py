"""Finds the transformers model inside its wrappers, and makes it read tokens into a cache."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import torch
import transformers

from ..errors import UnsupportedError


def _unwrap(model: Any) -> Any:
    inner = getattr(model, "_orig_mod", model)  # torch.compile
    if type(inner).__module__.startswith("peft."):
        found = (each for each in inner.modules() if isinstance(each, transformers.PreTrainedModel))
        inner = next(found, inner)
    if not isinstance(inner, transformers.PreTrainedModel):
        raise UnsupportedError(f"{type(inner).__name__} is not a transformers or PEFT model")
    if inner.config.is_encoder_decoder:
        raise UnsupportedError(
            f"{type(inner).__name__} uses an EncoderDecoderCache, which kvstow cannot park; "
            "only decoder-only models are covered"
        )
    return inner


def _rope_limits(parameters: Any, config: Any) -> Iterator[int]:
    if not isinstance(parameters, dict):
        return
    kind = str(parameters.get("rope_type", parameters.get("type")))
    if kind == "longrope":
        yield parameters.get("original_max_position_embeddings", 0)
    elif "dynamic" in kind:
        yield getattr(config, "max_position_embeddings", 0)
    for nested in parameters.values():  # One entry for each type of layer.
        yield from _rope_limits(nested, config)


class _EnoughError(Exception):
    """Ends a forward pass early."""


class Model:
    def __init__(self, model: Any) -> None:
        self.outer = model
        self.core = _unwrap(model)
        self.accepts = set(inspect.signature(self.core.forward).parameters)
        self.cache_name = "cache_params" if "cache_params" in self.accepts else "past_key_values"

    @property
    def text_config(self) -> Any:
        return self.core.config.get_text_config(decoder=True)

    def rope_limit(self) -> int | None:
        """From this length on, RoPE depends on the length of the whole conversation."""
        config = self.text_config
        return min(_rope_limits(getattr(config, "rope_parameters", None), config), default=None)

    def new_cache(self) -> Any:
        return transformers.DynamicCache(config=self.text_config)

    def begin_conversation(self) -> None:
        """Vision models keep the position offset of their last image, and would apply it to any
        cache that is not empty. They drop it themselves only when they start from an empty one."""
        for module in (self.core, *self.core.children()):
            if vars(module).get("rope_deltas") is not None:
                module.rope_deltas = None

    def read(self, ids: torch.Tensor, cache: Any, start: int, end: int) -> Any:
        """Reads ids[:, start:end] on from `cache` as generate would, and returns the new cache."""
        device = self.core.device
        inputs = {"input_ids": ids[:, start:end].to(device), self.cache_name: cache}
        if "position_ids" in self.accepts:
            inputs["position_ids"] = torch.arange(start, end, device=device)[None]
        if "attention_mask" in self.accepts and self.cache_name == "past_key_values":
            inputs["attention_mask"] = torch.ones((1, end), dtype=torch.long, device=device)
        if "logits_to_keep" in self.accepts:
            inputs["logits_to_keep"] = 1
        with torch.no_grad():
            return self.core(**inputs, use_cache=True, return_dict=True).get(self.cache_name)

    def read_until(
        self, ids: torch.Tensor, cache: Any, start: int, update: str
    ) -> torch.Tensor | None:
        """Reads only until the first call of the cache's method `update`, and gives that call's
        tensor. The cache is of no further use."""
        caught = []

        def catch(tensor: torch.Tensor, *_args: object, **_kwargs: object) -> None:
            caught.append(tensor)
            raise _EnoughError

        setattr(cache, update, catch)
        with contextlib.suppress(_EnoughError):
            self.read(ids, cache, start, ids.shape[1])
        return caught[0] if caught else None

    @contextlib.contextmanager
    def skipping(self, cache: Any, tokens: int) -> Iterator[None]:
        """Keeps generate from reading the `tokens` that `cache` holds.

        generate skips them itself only for `past_key_values` with an attention mask.
        """
        if not tokens or (
            self.cache_name == "past_key_values" and "attention_mask" in self.accepts
        ):
            yield
            return

        def trim(_module: object, args: Any, kwargs: Any = None) -> Any:
            if not kwargs or kwargs.get(self.cache_name) is not cache:
                return None  # Another thread's call.
            hook.remove()
            trimmed = {"input_ids": kwargs["input_ids"][:, tokens:]}
            if "attention_mask" in kwargs:
                trimmed["attention_mask"] = None
            return args, kwargs | trimmed

        with self.core.register_forward_pre_hook(trim, with_kwargs=True, prepend=True) as hook:
            yield
