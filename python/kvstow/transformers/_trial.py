"""Has a model read a few tokens, to learn what its cache holds and how it reads on from one."""

from typing import NamedTuple

import torch

from ..errors import UnsupportedError
from ._model import Model
from ._state import State

TOKENS = 7


class Trial(NamedTuple):
    state: State
    # Mamba 1 and its kin restart their scan from zero whenever they get several tokens at once.
    one_token_at_a_time: bool


def _forgets_recurrent_state(model: Model, state: State, ids: torch.Tensor) -> bool:
    first = next((part for part in state.parts if part.field == "recurrent_states"), None)
    if first is None:
        return False
    outcomes = []
    for value in (0, 100):
        tensors = [part.example.clone() for part in state.parts]
        tensors[[part is first for part in state.parts].index(True)].fill_(value)
        cache = model.read(ids, state.assemble(tensors, TOKENS), TOKENS, TOKENS + 2)
        outcomes.append(cache.layers[first.layer].recurrent_states[first.slot].float())
    return bool((outcomes[0] - outcomes[1]).abs().max() <= outcomes[0].abs().max() / 100)


def run_trial(model: Model) -> Trial:
    config = model.text_config
    name = type(model.core).__name__
    bidirectional = getattr(config, "use_bidirectional_attention", None) in (True, "all")
    if bidirectional or not getattr(config, "is_causal", True):
        raise UnsupportedError(f"{name} attends to later tokens, so no prefix can be reused")
    ids = torch.arange(10, 12 + TOKENS)[None] % getattr(config, "vocab_size", 256)
    # Models with a cache class of their own make it when they are given none.
    takes_ours = getattr(model.core, "_supports_default_dynamic_cache", lambda: True)()
    gpus = {each.device for each in model.core.parameters() if each.is_cuda}
    with torch.random.fork_rng(gpus), torch.inference_mode(False):
        cache = model.read(ids, model.new_cache() if takes_ours else None, 0, TOKENS)
        if cache is None:
            raise UnsupportedError(f"{name} returns no cache that kvstow knows")
        state = State(cache, TOKENS)
        return Trial(state, _forgets_recurrent_state(model, state, ids))
