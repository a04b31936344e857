"""Has a model read a few tokens, to learn what its cache holds and how it reads on from one."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import torch

from ..errors import UnsupportedError
from ._model import Model
from ._state import State

TOKENS = 7
KEPT_TOKENS = 2
# Rounding, routing and quantization differ a little between passes, and more with each layer.
DEEPEST_LAYER = 4
NOISE = 0.1


class Trial(NamedTuple):
    state: State
    # Mamba 1 and its kin restart their scan from zero whenever they get several tokens at once.
    one_token_at_a_time: bool


def _forgets_recurrent_state(model: Model, state: State, ids: torch.Tensor) -> bool:
    """Fills the recurrent state with NaN, which outlasts any decay, and reads on."""
    if not any(part.field == "recurrent_states" for part in state.parts):
        return False
    tensors = [part.example.clone() for part in state.parts]
    for part, tensor in zip(state.parts, tensors, strict=True):
        if part.field == "recurrent_states":
            tensor.fill_(torch.nan)
    cache = state.assemble(tensors, TOKENS)
    after = model.read_until(ids, cache, TOKENS, "update_recurrent_state")
    return after is None or not after.isnan().any()


def _sees_later_tokens(model: Model, state: State, ids: torch.Tensor) -> bool:
    """Reads other tokens after the first few, whose values must stay as they were."""
    parts = [part for part in state.parts if part.field == "values"][:DEEPEST_LAYER]
    if not parts or parts[-1].shape(TOKENS)[-2] != TOKENS:
        return False
    other_ids = torch.cat([ids[:, :KEPT_TOKENS], ids[:, KEPT_TOKENS:] + TOKENS], dim=1)
    other = model.read(other_ids % _vocabulary(model), model.new_cache(), 0, TOKENS)
    before, after = (
        values[..., :KEPT_TOKENS, :].float().transpose(0, -2).flatten(1)
        for values in (parts[-1].example, other.layers[parts[-1].layer].values)
    )
    return bool(((after - before).norm(dim=1) > NOISE * before.norm(dim=1)).all())


def _vocabulary(model: Model) -> int:
    return getattr(model.text_config, "vocab_size", 256)


@contextlib.contextmanager
def _evaluating(model: torch.nn.Module) -> Iterator[None]:
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True


def run_trial(model: Model) -> Trial:
    config = model.text_config
    name = type(model.core).__name__
    ids = torch.arange(10, 12 + TOKENS)[None] % _vocabulary(model)
    # Models with a cache class of their own make it when they are given none.
    takes_ours = getattr(model.core, "_supports_default_dynamic_cache", lambda: True)()
    with _evaluating(model.core), torch.inference_mode(False):
        cache = model.read(ids, model.new_cache() if takes_ours else None, 0, TOKENS)
        if cache is None:
            raise UnsupportedError(f"{name} returns no cache that kvstow knows")
        state = State(cache, TOKENS)
        bidirectional = getattr(config, "use_bidirectional_attention", None) in (True, "all")
        causal = getattr(config, "is_causal", True) and not bidirectional
        if not causal or _sees_later_tokens(model, state, ids):
            raise UnsupportedError(f"{name} attends to later tokens, so no prefix can be reused")
        return Trial(state, _forgets_recurrent_state(model, state, ids))
