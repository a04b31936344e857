"""Prompts: what the state was computed from."""

from collections.abc import Iterable
from typing import Any

from . import _native as native
from ._arguments import blob, unsigned, word_pointer, words

# Token ids: a sequence, an array or a tensor of n or 1 x n integers.
Tokens = Iterable[int] | Iterable[Any]


class Prompt:
    """Token ids, the digests of media as (position, digest), and a salt.

    Bare token ids will do wherever a prompt has neither media nor a salt.
    """

    def __init__(
        self,
        tokens: Tokens,
        *,
        media: Iterable[tuple[int, bytes]] = (),
        salt: bytes | str = b"",
    ) -> None:
        self._tokens = words(tokens, "the token ids")
        salt = blob(salt, "salt")
        described = [_medium(position, digest) for position, digest in media]
        self._fields = {
            "tokens": word_pointer(self._tokens),
            "token_count": len(self._tokens),
            "media": native.array(native.medium, described),
            "medium_count": len(described),
            "salt": salt,
            "salt_bytes": len(salt),
        }

    def __len__(self) -> int:
        return len(self._tokens)

    def __repr__(self) -> str:
        return f"<Prompt of {len(self)} tokens>"


def _medium(position: int, digest: bytes) -> Any:
    digest = blob(digest, "a medium's digest")
    position = unsigned(position, "a medium's position")
    return native.new(native.medium, position=position, digest=digest, digest_bytes=len(digest))


def native_prompt(prompt: Prompt | Tokens, *, local: bool = False) -> Any:
    fields = (prompt if isinstance(prompt, Prompt) else Prompt(prompt))._fields
    return native.new(native.prompt, **fields, flags=native.PROMPT_LOCAL if local else 0)
