"""Notices when a worker replaces its weights, of which vLLM does not tell a connector.

An epoch lasts from one reset of the connector's cache to the next, and has state of its own. Only
the first is shared with other engines. An epoch whose weights are replaced is never used again.
"""

import functools
import logging
import weakref
from typing import Any

from vllm.v1.worker.gpu_worker import Worker

logger = logging.getLogger("vllm.kvstow")


class Epochs:
    def __init__(self) -> None:
        self._computed, self._spoiled = 0, -1
        _watched().add(self)

    def note_computing(self, epoch: int) -> None:
        self._computed = max(self._computed, epoch)

    def spoil(self) -> None:
        if self._spoiled < self._computed:
            logger.warning("kvstow is off until a reset with reset_connector: the weights change")
        self._spoiled = self._computed

    def limit(self, epoch: int, tokens: int | None = None) -> int | None:
        """How far a request of that epoch may go. Of no tokens, it misses or fails."""
        return tokens if epoch > self._spoiled else 0


@functools.cache
def _watched() -> weakref.WeakSet[Epochs]:
    watched = weakref.WeakSet[Epochs]()

    def noting(replace: Any) -> Any:
        @functools.wraps(replace)
        def method(*arguments: Any, **named: Any) -> Any:
            for epochs in watched:
                epochs.spoil()
            return replace(*arguments, **named)

        return method

    for name in "reload_weights", "reset_weights", "update_weights":
        setattr(Worker, name, noting(getattr(Worker, name)))
    return watched
