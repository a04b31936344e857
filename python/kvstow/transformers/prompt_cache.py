"""PromptCache: resume, checkpoints and park for one transformers model."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from .. import errors
from .._arguments import blob, words
from .._log import logger
from ..layout import Layout
from ..prompt import Prompt, Tokens
from ..store import Store
from . import _bypass
from ._checkpoints import Planner
from ._early_park import EarlyPark
from ._early_resume import EarlyResume
from ._model import Model
from ._notes import Notes, find_length
from ._setup import Setup, Setups
from ._state import length_of

# Reading one token alone costs about as much as reading this many together.
STEP_COST_TOKENS = 16
ALWAYS_STEPPED_TOKENS = 256
# After a cache, attention needs a mask and loses its causal shortcut. A tiny hit cannot repay that.
SMALLEST_SHARE = 64
REMEMBERED_WARNINGS = 64


@dataclass
class Report:
    """What a call did."""

    resumed_tokens: int = 0  # Prompt tokens that the model did not have to read.
    parked_tokens: int = 0
    bypass: str | None = None  # Why the call went around the store, in whole or in part.


class _AfterPrompt:
    """A stopping criterion that never stops: generate first calls it when the prompt is read."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._actions = [action]

    def __call__(self, ids: torch.Tensor, *_args: object, **_kwargs: object) -> torch.Tensor:
        if self._actions:
            self._actions.pop()()
        return torch.zeros(len(ids), dtype=torch.bool, device=ids.device)


class PromptCache:
    """Parks and resumes a decoder-only model's caches in `store`.

    Creating it hashes all the weights and has the model read a few tokens. Each call then notices
    changes to the weights, the configuration and the adapters. Without `watch_weights`, it skips
    the one pass over the weights that notices writes through `.data` or in inference mode.
    Nothing is shared across salts.
    """

    def __init__(
        self, store: Store, model: Any, *, salt: bytes | str = b"", watch_weights: bool = True
    ) -> None:
        if not isinstance(store, Store):
            raise errors.InvalidError(f"store must be a kvstow.Store, not {type(store).__name__}")
        self.store = store
        self.salt = blob(salt, "salt")
        self._model = Model(model)
        self._notes = Notes()
        self._planner = Planner()
        self._thread = threading.local()
        self._warned: set[str] = set()
        self._setups = Setups(self._model, self._notes, watch_weights=watch_weights)

    @property
    def last(self) -> Report:
        """What this thread's latest park, resume or generate did."""
        return getattr(self._thread, "report", None) or Report()

    @property
    def layout(self) -> Layout:
        """The model's layout as it is now, for the store's pin, remove and purge."""
        return self._setups.current().layout

    def prompt(self, input_ids: Tokens) -> Prompt:
        """The ids with this cache's salt, for the same calls."""
        return Prompt(input_ids, salt=self.salt)

    def park(self, input_ids: Tokens, past_key_values: Any) -> int:
        """Parks a cache, and returns its tokens, or 0 after a bypass.

        `input_ids` is the conversation from its start; ids beyond what the cache holds are ignored.
        """
        report = self._begin()
        ids = _as_ids(input_ids)
        ids = ids[:, : self._length(past_key_values, ids)]
        with contextlib.closing(EarlyPark(self.store, self.prompt(ids), past_key_values)) as early:
            # The model has rarely changed, so the state is on its way while that is checked.
            last = self._setups.last
            if not self._reason_not_to_park(last, ids, past_key_values):
                early.start(last)
            setup = self._setups.current()
            if early.setup is not setup:
                if self._bypassed(report, self._reason_not_to_park(setup, ids, past_key_values)):
                    return 0
                early.start(setup)
            report.parked_tokens = early.finish()
        return report.parked_tokens

    def resume(self, input_ids: Tokens) -> tuple[Any, int]:
        """The cache of the longest parked prefix, and its length, or (None, 0).

        The last token is always left unread, since the model needs it to give logits.
        """
        report = self._begin()
        ids = _as_ids(input_ids)
        setup, cache, tokens = self._resume(report, ids)
        if setup and tokens and setup.trial.one_token_at_a_time and ids.shape[1] - tokens > 1:
            self._warn(
                f"{type(self._model.core).__name__} forgets its state when it reads several tokens "
                "into a cache at once; pass the rest one at a time, or use PromptCache.generate"
            )
        return cache, tokens

    def generate(self, input_ids: Any = None, **kwargs: Any) -> Any:
        """`model.generate`, which reads only what is not parked and parks what it has read.

        A store that is full or failing costs only time: `last.bypass` and the log say why.
        """
        report = self._begin()
        ids = kwargs.pop("inputs", None) if input_ids is None else input_ids
        config, inputs = _bypass.generation_config(self._model, kwargs)
        reason = _bypass.for_inputs(self._model, config, ids, inputs)
        reason = reason or _bypass.for_settings(config)
        setup, cache, held = (None, None, 0) if reason else self._resume(report, ids)
        if setup is None:
            self._bypassed(report, reason)
            inputs = {} if ids is None else {"input_ids": ids}
            return self._model.outer.generate(**inputs, **kwargs)

        if held * SMALLEST_SHARE < ids.shape[1] and not setup.trial.state.needs_checkpoints:
            cache, held, report.resumed_tokens = None, 0, 0
        checkpoints = self._plan(setup, ids, held)
        cache, held = self._read_ahead(
            report, setup, ids, (cache, held), checkpoints, config.prefill_chunk_size
        )
        kwargs[self._model.cache_name] = cache
        for name in ("cache_implementation", "prefill_chunk_size"):  # Neither suits a given cache.
            if getattr(config, name) is not None:
                kwargs[name] = None
        if ids.shape[1] in checkpoints:
            checkpoint = _AfterPrompt(lambda: self._try_park(report, setup, ids, cache))
            criteria = [*(kwargs.get("stopping_criteria") or ()), checkpoint]
            kwargs["stopping_criteria"] = transformers.StoppingCriteriaList(criteria)
        with self._model.skipping(cache, held):
            output = self._model.outer.generate(input_ids=ids, **kwargs)
        read = getattr(output, "sequences", output)[:, :-1]
        self._note(cache, setup, read.shape[1])
        if not self._bypassed(report, _bypass.for_tokens(self._model, read)):
            self._try_park(report, setup, read, cache)
        return output

    def _plan(self, setup: Setup, ids: torch.Tensor, held: int) -> list[int]:
        if not setup.trial.state.needs_checkpoints:
            return []
        common = held
        with contextlib.suppress(errors.Error):  # The resume has reported the store's trouble.
            common = self.store.probe(setup.layout, self.prompt(ids)).common_tokens
        return self._planner.plan(words(ids, "input_ids"), held, common)

    def _read_ahead(
        self,
        report: Report,
        setup: Setup,
        ids: torch.Tensor,
        resumed: tuple[Any, int],
        checkpoints: list[int],
        chunk_tokens: int | None,
    ) -> tuple[Any, int]:
        """Reads and parks up to where generate can take over. Gives the cache and its length."""
        (cache, held), length = resumed, ids.shape[1]
        cache = cache if held else self._model.new_cache()
        stops = {position for position in checkpoints if position < length}
        stepping = setup.trial.one_token_at_a_time
        if (stepping or chunk_tokens) and held < length - 1:
            stops.add(length - 1)
        self._model.begin_conversation()
        for stop in sorted(stops):
            if stepping and stop - held > max(ALWAYS_STEPPED_TOKENS, stop // STEP_COST_TOKENS):
                cache, held, report.resumed_tokens = self._model.new_cache(), 0, 0
            piece = (1 if held else stop) if stepping else chunk_tokens or stop
            for start in range(held, stop, piece):
                cache = self._model.read(ids, cache, start, min(start + piece, stop))
            held = stop
            if stop in checkpoints:
                self._try_park(report, setup, ids[:, :stop], cache)
        return cache, held

    def _resume(self, report: Report, ids: torch.Tensor) -> tuple[Setup | None, Any, int]:
        """The model's setup, or None for a bypass, and then the cache and its length."""
        with contextlib.closing(EarlyResume(self.store, self.prompt(ids))) as early:
            # The model has rarely changed, so the state is on its way while that is checked.
            last = self._setups.last
            if last.device == self._model.core.device and not self._reason(last, ids):
                early.start(last)
            setup = self._setups.current()
            if early.setup is not setup:
                if self._bypassed(report, self._reason(setup, ids)):
                    return None, None, 0
                early.start(setup)
            cache, tokens = early.finish(
                lambda error: self._bypassed(report, f"a resume failed: {error}")
            )
        if tokens:
            report.resumed_tokens = tokens
            self._note(cache, setup, tokens)
            self._model.begin_conversation()
        return setup, cache, tokens

    def _note(self, cache: Any, setup: Setup, tokens: int) -> None:
        self._notes.on(cache).update(identity=setup.snapshot.digest, tokens=tokens)

    def _length(self, cache: Any, ids: torch.Tensor) -> int:
        tokens = length_of(cache)
        if tokens is None:
            tokens = self._notes.on(cache).get("tokens") or find_length(self._model, cache, ids)
        if tokens is None:
            raise errors.InvalidError(
                "the cache does not say how many tokens it holds, and input_ids does not show it; "
                "create the PromptCache before the model fills the cache"
            )
        if tokens > ids.shape[1]:
            raise errors.InvalidError(
                f"the cache holds {tokens} tokens but input_ids only {ids.shape[1]}; "
                "pass the whole conversation"
            )
        return tokens

    def _try_park(self, report: Report, setup: Setup, ids: torch.Tensor, cache: Any) -> None:
        """A reply is worth more than its state, so nothing here is an error."""
        try:
            if not self._setups.still_holds(setup):
                self._bypassed(report, "the model changed during generate")
            elif length_of(cache) not in (None, ids.shape[1]):
                self._bypassed(report, "generate did not keep the conversation in the given cache")
            else:
                sources = setup.trial.state.sources(cache, ids.shape[1])
                parked = self.store.park(setup.layout, self.prompt(ids), sources)
                report.parked_tokens = parked.tokens
        except errors.TooShortError as error:
            report.bypass = str(error)  # The store's own setting deserves no warning.
        except errors.Error as error:
            self._bypassed(report, f"a park failed: {error}")

    def _reason(self, setup: Setup, ids: torch.Tensor) -> str | None:
        if module := setup.snapshot.random_module:
            return f"{module} is in training mode, with dropout or checkpointing; call model.eval()"
        return _bypass.for_adapters(self._model) or _bypass.for_tokens(self._model, ids)

    def _reason_not_to_park(self, setup: Setup, ids: torch.Tensor, cache: Any) -> str | None:
        if self._notes.on(cache).get("identity") not in (None, setup.snapshot.digest):
            return "the weights, the configuration or the adapters changed while the cache was used"
        return self._reason(setup, ids) if ids.numel() else "the cache is empty"

    def _begin(self) -> Report:
        self._thread.report = report = Report()
        return report

    def _bypassed(self, report: Report, reason: str | None) -> bool:
        if reason:
            report.bypass = reason
            self._warn(f"bypassing the prompt cache: {reason}")
        return bool(reason)

    def _warn(self, line: str) -> None:
        if line not in self._warned:
            if len(self._warned) >= REMEMBERED_WARNINGS:
                self._warned.clear()
            self._warned.add(line)
            logger.warning("%s", line)


def _as_ids(input_ids: Tokens) -> torch.Tensor:
    """Checks the ids, and gives them as 1 x n on the CPU."""
    checked = words(input_ids, "input_ids")
    if not checked:
        return torch.empty((1, 0), dtype=torch.long)
    return torch.frombuffer(checked, dtype=torch.uint32).long()[None]
