"""Copies a cache while the caller does other work, and publishes it only when told to."""

import contextlib
from typing import Any

from ..errors import Error
from ..operation import Park
from ..prompt import Prompt
from ..store import Store
from ._setup import Setup


class EarlyPark:
    def __init__(self, store: Store, prompt: Prompt, cache: Any) -> None:
        self.setup: Setup | None = None
        self._store = store
        self._prompt = prompt
        self._cache = cache
        self._open = contextlib.ExitStack()
        self._park: Park
        self._failure: Error | None = None

    def start(self, setup: Setup) -> None:
        """Hands in all regions but one, and drops what was started before."""
        self.close()
        self.setup = setup
        try:
            sources = dict(enumerate(setup.trial.state.sources(self._cache, len(self._prompt))))
            sizes = {index: tensor.nbytes for index, tensor in sources.items()}
            self._last_part = {len(sizes) - 1: sources.pop(len(sizes) - 1)}
            park = self._store.park_begin(setup.layout, self._prompt, running_bytes=sizes)
            self._park = self._open.enter_context(park)
            if sources:
                self._open.enter_context(park.part_start(sources))
        except Error as failure:
            self._failure = failure

    def finish(self) -> int:
        """Publishes the park and gives its tokens, or raises its failure."""
        if self._failure:
            raise self._failure
        with self._park.part_start(self._last_part):
            return self._park.wait().tokens

    def close(self) -> None:
        self._open.close()
        self._failure = None
