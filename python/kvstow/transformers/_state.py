"""Maps the tensors of a transformers cache to regions, and back, or refuses the whole cache."""

import copy
import math
from typing import Any, NamedTuple

import torch
from transformers import cache_utils

from ..errors import InvalidError, UnsupportedError
from ..layout import Region, Rows, Running

# The attribute in which a cache carries what kvstow knows about it.
NOTES = "_kvstow_notes"

_CACHE_FIELDS = {"layers", "layer_class_to_replicate", "offloading", "_is_user_defined", NOTES}
# Sparse-attention Qwen models keep all their positions on the cache. For text they count up from 0.
_POSITIONS = "position_ids"
_ATTENTION = {"keys", "values", "is_initialized", "dtype", "device"}
_WINDOW = {"sliding_window", "cumulative_length", "_sliding_window_tensor", "record_past"}
_INDEXER = {"indexer_keys", "is_indexer_initialized", "indexer_dtype", "indexer_device"}
_LINEAR = {
    *("number_of_states", "conv_states", "recurrent_states", "conv_kernel_size", "record_past"),
    *("is_conv_states_initialized", "is_recurrent_states_initialized", "has_previous_state"),
    *("dtype", "device"),
}
_LAYER_FIELDS = {
    cache_utils.DynamicLayer: _ATTENTION,
    cache_utils.DynamicSlidingWindowLayer: _ATTENTION | _WINDOW,
    cache_utils.DynamicIndexedLayer: _ATTENTION | _INDEXER,
    cache_utils.LinearAttentionLayer: _LINEAR,
    cache_utils.LinearAttentionAndFullAttentionLayer: _LINEAR | _ATTENTION,
    cache_utils.LinearAttentionAndSlidingWindowAttentionLayer: _LINEAR | _ATTENTION | _WINDOW,
}


def _layers(cache: Any) -> list[Any]:
    """A subclass or a new field may hold state of its own, so only exact matches pass."""
    if type(cache) is not cache_utils.DynamicCache:
        raise UnsupportedError(f"kvstow cannot park a {type(cache).__name__}; use a DynamicCache")
    if cache.offloading:
        raise UnsupportedError("kvstow cannot park a DynamicCache with offloading")
    if unknown := vars(cache).keys() - _CACHE_FIELDS - {_POSITIONS}:
        raise UnsupportedError(f"kvstow does not know the DynamicCache's field {min(unknown)}")
    for index, layer in enumerate(cache.layers):
        kind = type(layer)
        if kind not in _LAYER_FIELDS:
            raise UnsupportedError(f"kvstow cannot park cache layer {index}, a {kind.__name__}")
        if unknown := vars(layer).keys() - _LAYER_FIELDS[kind]:
            raise UnsupportedError(
                f"kvstow does not know the field {min(unknown)} of cache layer {index}, "
                f"a {kind.__name__}"
            )
    return list(cache.layers)


def _named_tensors(layers: list[Any]) -> dict[tuple[int, str, int | None], torch.Tensor]:
    found: dict[tuple[int, str, int | None], torch.Tensor] = {}
    for index, layer in enumerate(layers):
        fields = vars(layer)
        for field in ("keys", "values", "indexer_keys"):
            if fields.get(field) is not None:
                found[index, field, None] = fields[field]
        for field in ("conv_states", "recurrent_states"):
            for slot, tensor in fields.get(field, {}).items():
                if tensor is not None:
                    found[index, field, slot] = tensor
    return found


def _text_positions(like: torch.Tensor, tokens: int) -> torch.Tensor:
    return torch.arange(tokens, dtype=like.dtype, device=like.device).expand(*like.shape[:-1], -1)


def _check_positions(cache: Any, tokens: int) -> None:
    positions = getattr(cache, _POSITIONS, None)
    if positions is not None and not torch.equal(positions, _text_positions(positions, tokens)):
        raise UnsupportedError(f"kvstow cannot park a cache whose {_POSITIONS} do not count from 0")


def is_empty(cache: Any) -> bool:
    return not any(
        any(getattr(layer, "has_previous_state", {}).values())
        or (isinstance(layer, cache_utils.CacheLayerMixin) and layer.get_seq_length())
        for layer in cache.layers
    )


def length_of(cache: Any) -> int | None:
    """The tokens that a cache has read, or None if it has no attention layer to count them."""
    layers = _layers(cache)
    lengths = {each.get_seq_length() for each in layers if hasattr(each, "get_seq_length")}
    if len(lengths) > 1:
        raise InvalidError(
            f"the cache's layers hold from {min(lengths)} to {max(lengths)} tokens; "
            "a forward pass did not finish"
        )
    return 0 if is_empty(cache) else next(iter(lengths), None)


class Part(NamedTuple):
    """One tensor of the cache. Its last axis but one counts tokens, unless it has a `slot`."""

    layer: int
    field: str
    slot: int | None
    window: int | None  # The most tokens that a sliding window keeps.
    example: torch.Tensor

    @property
    def name(self) -> str:
        return f"layer.{self.layer}.{self.field}" + ("" if self.slot is None else f".{self.slot}")

    def shape(self, tokens: int) -> tuple[int, ...]:
        shape = self.example.shape
        if self.slot is not None:
            return tuple(shape)
        return *shape[:-2], tokens if self.window is None else min(tokens, self.window), shape[-1]

    def region(self) -> Region:
        item_bytes = self.example.element_size()
        if self.slot is not None or self.window is not None:
            return Running(self.name, math.prod(self.shape(self.window or 0)) * item_bytes)
        *planes, _, row_items = self.example.shape
        return Rows(self.name, row_items * item_bytes, planes=math.prod(planes))

    def source(self, tensor: torch.Tensor, tokens: int) -> torch.Tensor:
        """Checks a cache's tensor, and gives what the model will read of it."""
        if tensor.dim() and tensor.shape[0] != self.example.shape[0]:
            raise InvalidError(
                f"the cache holds a batch of {tensor.shape[0]}; park one conversation"
            )
        # A cache that records its past, or was made without a config, keeps more than that.
        if self.window is not None and tensor.dim() > 1:
            tensor = tensor[..., -self.window :, :]
        elif self.field == "conv_states":
            tensor = tensor[..., -self.example.shape[-1] :]
        if tensor.shape != self.shape(tokens) or tensor.dtype != self.example.dtype:
            raise InvalidError(
                f"the cache is not this model's: {self.name} is {tensor.dtype} "
                f"{tuple(tensor.shape)} instead of {self.example.dtype} {self.shape(tokens)}"
            )
        in_place = self.slot is None and self.window is None and tensor.stride(-1) == 1
        return tensor if in_place else tensor.detach().contiguous()


class State:
    """The form of one model's cache, learned from an example that has read `tokens` tokens."""

    def __init__(self, example: Any, tokens: int) -> None:
        self._layers = _layers(example)
        self._example = example
        _check_positions(example, tokens)
        for index, layer in enumerate(self._layers):
            if hasattr(layer, "get_seq_length") and layer.get_seq_length() != tokens:
                raise UnsupportedError(
                    f"cache layer {index}, a {type(layer).__name__}, holds "
                    f"{layer.get_seq_length()} tokens after the model has read {tokens}; "
                    "the model keeps state that kvstow cannot see"
                )
        self.parts = []
        for (index, field, slot), tensor in _named_tensors(self._layers).items():
            window = getattr(self._layers[index], "sliding_window", None) if slot is None else None
            part = Part(index, field, slot, window and window - 1, tensor)
            if tensor.shape != part.shape(tokens) or not tensor.numel():
                raise UnsupportedError(
                    f"kvstow cannot park {part.name}, which has the shape {tuple(tensor.shape)} "
                    f"after {tokens} tokens"
                )
            self.parts.append(part)
        if not self.parts:
            raise UnsupportedError("the model leaves its DynamicCache empty")
        self.regions = [part.region() for part in self.parts]
        self.needs_checkpoints = any(isinstance(region, Running) for region in self.regions)
        self.description = repr([(part.example.dtype, part.shape(1)) for part in self.parts])

    def sources(self, cache: Any, tokens: int) -> list[torch.Tensor]:
        found = _named_tensors(_layers(cache))
        _check_positions(cache, tokens)
        if odd := found.keys() ^ {part[:3] for part in self.parts}:
            index, field, _ = min(odd, key=lambda key: key[:2])
            raise InvalidError(
                f"the cache is not this model's: they differ in {field} of layer {index}"
            )
        return [part.source(found[part[:3]], tokens) for part in self.parts]

    def allocate(self, tokens: int) -> list[torch.Tensor]:
        return [part.example.new_empty(part.shape(tokens)) for part in self.parts]

    def assemble(self, tensors: list[torch.Tensor], tokens: int) -> Any:
        """The cache that the model would have made, had it read the tokens itself."""
        cache = copy.copy(self._example)
        vars(cache).pop(NOTES, None)
        cache.layers = [_copy_layer(layer, tokens) for layer in self._layers]
        if hasattr(cache, _POSITIONS):
            cache.position_ids = _text_positions(cache.position_ids, tokens)
        static = cache.is_compileable
        for part, tensor in zip(self.parts, tensors, strict=True):
            layer = cache.layers[part.layer]
            if part.slot is None:
                setattr(layer, part.field, tensor)
                continue
            if not part.example.is_contiguous():  # Strides decide the order in which kernels sum.
                tensor = torch.empty_like(part.example).copy_(tensor)
            if static:
                torch._dynamo.mark_static_address(tensor)
            getattr(layer, part.field)[part.slot] = tensor
        return cache


def _copy_layer(example: Any, tokens: int) -> Any:
    layer = object.__new__(type(example))
    for field, value in vars(example).items():
        setattr(layer, field, dict(value) if isinstance(value, dict) else value)
    if hasattr(layer, "cumulative_length"):
        layer.cumulative_length = tokens
    return layer
