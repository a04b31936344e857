"""PromptCache: resume, checkpoints and park for one transformers model."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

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
from ._identity import Identity, Snapshot
from ._model import Model
from ._notes import Notes, find_length
from ._state import length_of
from ._trial import Trial, run_trial

# Damage shortens the next hit, so a failed resume is worth trying again.
RESUME_ATTEMPTS = 3
# Reading one token alone costs about as much as reading this many together.
STEP_COST_TOKENS = 16
ALWAYS_STEPPED_TOKENS = 256
# Rough speeds, which only weigh one model's state against another's when the store evicts.
GPU_OPERATIONS_PER_NS = 200_000
CPU_OPERATIONS_PER_NS = 200
REMEMBERED_WARNINGS = 64


@dataclass
class Report:
    """What a call did."""

    resumed_tokens: int = 0  # Prompt tokens that the model did not have to read.
    parked_tokens: int = 0
    bypass: str | None = None  # Why the call went around the store, in whole or in part.


class _Setup(NamedTuple):
    """The model as it is at one call."""

    snapshot: Snapshot
    trial: Trial
    layout: Layout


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
        self._identity = Identity(self._model, watch_weights=watch_weights)
        self._notes = Notes()
        self._planner = Planner()
        self._lock = threading.Lock()
        self._thread = threading.local()
        self._warned: set[str] = set()
        self._setup: _Setup | None = None
        self._set_up()

    @property
    def last(self) -> Report:
        """What this thread's latest park, resume or generate did."""
        return getattr(self._thread, "report", None) or Report()

    @property
    def layout(self) -> Layout:
        """The model's layout as it is now, for the store's pin, remove and purge."""
        return self._set_up().layout

    def prompt(self, input_ids: Tokens) -> Prompt:
        """The ids with this cache's salt, for the same calls."""
        return Prompt(input_ids, salt=self.salt)

    def park(self, input_ids: Tokens, past_key_values: Any) -> int:
        """Parks a cache, and returns its tokens, or 0 after a bypass.

        `input_ids` is the conversation from its start; ids beyond what the cache holds are ignored.
        """
        report = self._begin()
        ids = _as_ids(input_ids)
        tokens = length_of(past_key_values)
        setup = self._set_up()
        notes = self._notes.on(past_key_values)
        if tokens is None:
            tokens = notes.get("tokens") or find_length(self._model, past_key_values, ids)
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
        reason = self._reason(setup, ids[:, :tokens]) if tokens else "the cache is empty"
        if notes.get("identity", setup.snapshot.digest) != setup.snapshot.digest:
            reason = (
                "the weights, the configuration or the adapters changed while the cache was used"
            )
        if not self._bypassed(report, reason):
            self._park(report, setup, ids[:, :tokens], past_key_values)
        return report.parked_tokens

    def resume(self, input_ids: Tokens) -> tuple[Any, int]:
        """The cache of the longest parked prefix, and its length, or (None, 0).

        The last token is always left unread, since the model needs it to give logits.
        """
        report = self._begin()
        ids = _as_ids(input_ids)
        setup = self._set_up()
        if self._bypassed(report, self._reason(setup, ids)):
            return None, 0
        cache, tokens = self._resume(report, setup, self.prompt(ids))
        if tokens and setup.trial.one_token_at_a_time and ids.shape[1] - tokens > 1:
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
        reason = _bypass.for_inputs(self._model, config, ids, inputs) or _bypass.for_settings(
            config
        )
        if not reason:
            setup = self._set_up()
            reason = self._reason(setup, ids)
        if self._bypassed(report, reason):
            return self._model.outer.generate(
                **({} if ids is None else {"input_ids": ids}), **kwargs
            )
        return self._generate(report, setup, ids, config, kwargs)

    def _generate(
        self, report: Report, setup: _Setup, ids: torch.Tensor, config: Any, kwargs: dict[str, Any]
    ) -> Any:
        cache, held, checkpoint_at_end = self._prepare(
            report, setup, ids, config.prefill_chunk_size
        )
        kwargs[self._model.cache_name] = cache
        for name in ("cache_implementation", "prefill_chunk_size"):  # Neither suits a given cache.
            if getattr(config, name) is not None:
                kwargs[name] = None
        if checkpoint_at_end:
            checkpoint = _AfterPrompt(lambda: self._try_park(report, setup, ids, cache))
            criteria = [*(kwargs.get("stopping_criteria") or ()), checkpoint]
            kwargs["stopping_criteria"] = transformers.StoppingCriteriaList(criteria)
        with self._model.skipping(cache, held):
            output = self._model.outer.generate(input_ids=ids, **kwargs)
        read = getattr(output, "sequences", output)[:, :-1]
        self._notes.on(cache).update(identity=setup.snapshot.digest, tokens=read.shape[1])
        if not self._bypassed(report, _bypass.for_tokens(self._model, read)):
            self._try_park(report, setup, read, cache)
        return output

    def _prepare(
        self, report: Report, setup: _Setup, ids: torch.Tensor, chunk_tokens: int | None
    ) -> tuple[Any, int, bool]:
        """Resumes, and reads on past the checkpoints within the prompt.

        Returns the cache, its length, and whether a checkpoint is due at the prompt's end.
        """
        prompt, length = self.prompt(ids), ids.shape[1]
        checkpoints = []
        cache, held = self._resume(report, setup, prompt)
        cache = cache if held else self._model.new_cache()
        if setup.trial.state.needs_checkpoints:
            common = self.store.probe(setup.layout, prompt).common_tokens
            checkpoints = self._planner.plan(words(ids, "input_ids"), held, common)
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
        return cache, held, length in checkpoints

    def _resume(self, report: Report, setup: _Setup, prompt: Prompt) -> tuple[Any, int]:
        state = setup.trial.state
        for _ in range(RESUME_ATTEMPTS):
            try:
                hit = self.store.find(setup.layout, prompt, limit=max(len(prompt) - 1, 0))
                if hit is None:
                    break
                with hit:
                    tensors = state.allocate(hit.tokens)
                    hit.resume(tensors)
            except (errors.InvalidError, errors.ClosedError):
                raise
            except errors.Error as error:
                self._bypassed(report, f"a resume failed: {error}")
                continue
            cache = state.assemble(tensors, hit.tokens)
            self._notes.on(cache).update(identity=setup.snapshot.digest, tokens=hit.tokens)
            self._model.begin_conversation()
            report.resumed_tokens = hit.tokens
            return cache, hit.tokens
        return None, 0

    def _park(self, report: Report, setup: _Setup, ids: torch.Tensor, cache: Any) -> None:
        sources = setup.trial.state.sources(cache, ids.shape[1])
        report.parked_tokens = self.store.park(setup.layout, self.prompt(ids), sources).tokens

    def _try_park(self, report: Report, setup: _Setup, ids: torch.Tensor, cache: Any) -> None:
        """A reply is worth more than its state, so nothing here is an error."""
        try:
            with self._lock:
                changed = self._identity.read(quick=True).digest != setup.snapshot.digest
            if changed:
                self._bypassed(report, "the model changed during generate")
            elif length_of(cache) not in (None, ids.shape[1]):
                self._bypassed(report, "generate did not keep the conversation in the given cache")
            else:
                self._park(report, setup, ids, cache)
        except errors.TooShortError as error:
            report.bypass = str(error)  # The store's own setting deserves no warning.
        except errors.Error as error:
            self._bypassed(report, f"a park failed: {error}")

    def _set_up(self) -> _Setup:
        with self._lock:
            snapshot, before = self._identity.read(), self._setup
            if before and before.snapshot == snapshot:
                return before
            if before and before.snapshot.structure == snapshot.structure:
                trial = before.trial
            else:
                trial = run_trial(self._model)
                # Some models settle a setting or a buffer in their first pass.
                snapshot = self._identity.read(quick=True)
            if all(part.slot is not None for part in trial.state.parts):
                self._notes.count_reads(self._model, self)
            core = self._model.core
            speed = CPU_OPERATIONS_PER_NS if core.device.type == "cpu" else GPU_OPERATIONS_PER_NS
            layout = Layout(
                snapshot.digest + trial.state.description.encode(),
                trial.state.regions,
                name=str(core.config.name_or_path or type(core).__name__)[-60:],
                recompute_ns_per_token=max(1, 2 * snapshot.parameters // speed),
            )
            self._setup = _Setup(snapshot, trial, layout)
            return self._setup

    def _reason(self, setup: _Setup, ids: torch.Tensor) -> str | None:
        if module := setup.snapshot.random_module:
            return f"{module} is in training mode, with dropout or checkpointing; call model.eval()"
        return _bypass.for_adapters(self._model) or _bypass.for_tokens(self._model, ids)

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
