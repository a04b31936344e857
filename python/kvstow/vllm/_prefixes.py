"""Names a request's state: by vLLM's hashes of its blocks, and a salt for what those leave out.

The hashes cover tokens, media, prompt embeddings, `cache_salt`, and an adapter's name and path.
"""

import hashlib
import os
import time
from pathlib import Path
from typing import Any

from .._model_files import SETTLING_NS, Stamp, files_digest, find_folder, model_files, stamp
from ._messages import Prefix


class _Adapter:
    """A LoRA adapter's files, as they were at its first request."""

    def __init__(self, path: str, started_ns: int) -> None:
        self._files: list[Path] = []
        self._digest = b""
        try:
            folder = find_folder(path, "adapter_config.json")
            self._files = [folder, *model_files(folder).values()]
            self._stamps = self.stamps()
            if self._stamps and max(each[-1] for each in self._stamps) < started_ns - SETTLING_NS:
                self._digest = files_digest(folder)
        except (OSError, ValueError):
            pass  # vLLM reports that, if it needs the files at all.

    def stamps(self) -> list[Stamp]:
        try:
            return [stamp(file) for file in self._files]
        except OSError:
            return []

    def digest(self) -> bytes:
        """Empty if the files have changed while the engine ran: it may have read either version."""
        return self._digest if self._digest and self.stamps() == self._stamps else b""


class Prefixes:
    def __init__(self, page_tokens: int, hashed_tokens: int) -> None:
        self.page_tokens = page_tokens
        self.hashed_tokens = hashed_tokens
        self._hashes_per_page = page_tokens // hashed_tokens
        self._started_ns = time.time_ns()
        self._run = os.urandom(16)
        self._salt, self.epoch = b"", 0
        self._adapters: dict[str, _Adapter] = {}
        self._paths_by_id: dict[int, set[str]] = {}

    def start_afresh(self) -> None:
        """From now on, shares nothing with earlier requests or with any other engine."""
        self._salt, self.epoch = os.urandom(16), self.epoch + 1

    def note_adapter(self, lora: Any) -> None:
        """vLLM runs whichever adapter it has loaded under an id, whatever the request's path."""
        if lora:
            self._paths_by_id.setdefault(lora.lora_int_id, set()).add(lora.lora_path)

    def end(self, request: Any, limit: int) -> int:
        """The last position up to `limit` that has a name."""
        hashed = len(request.block_hashes) * self.hashed_tokens
        return min(limit, hashed) // self.page_tokens * self.page_tokens

    def key(self, request: Any, end: int) -> bytes | None:
        """Of the page before `end`, if the request reaches so far."""
        index = end // self.hashed_tokens - 1
        return request.block_hashes[index] if index < len(request.block_hashes) else None

    def of(self, request: Any, end: int) -> Prefix:
        step = self._hashes_per_page
        keys = request.block_hashes[step - 1 : end // self.hashed_tokens : step]
        lora = request.lora_request
        salt = self._salt + self._adapter_salt(lora) if lora else self._salt
        return Prefix(keys, salt, self.epoch)

    def _adapter_salt(self, lora: Any) -> bytes:
        if not (adapter := self._adapters.get(lora.lora_path)):
            adapter = self._adapters[lora.lora_path] = _Adapter(lora.lora_path, self._started_ns)
        paths = self._paths_by_id[lora.lora_int_id]
        if len(paths) == 1 and (digest := adapter.digest()):
            return digest
        private = self._run, lora.lora_int_id, len(paths), adapter.stamps()
        return hashlib.sha256(repr(private).encode()).digest()
