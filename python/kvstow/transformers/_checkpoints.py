"""Chooses where in a prompt to park checkpoints, for models that resume only at one.

A chat template ends a prompt with an opening, such as "<think>\\n", that it leaves out when the
turn becomes history. The next prompt then parts from this one just before its end, and needs a
checkpoint there. No template is at hand, so the first prompts get checkpoints at a few distances
from the end, until a later turn shows which one is right for prompts that end that way.
"""

import collections
import threading
from collections.abc import Sequence

# Tokens before the prompt's end. 1 serves the same prompt again; 0, a template that drops nothing.
FIRST_GUESSES = (8, 4, 2, 1, 0)
# A turn that kept everything may have been a tool call, whose thinking goes later.
NOTHING_DROPPED = (8, 1, 0)
LONGEST_OPENING = 32
REMEMBERED_PROMPTS = 256
REMEMBERED_ENDINGS = 64
# Two chats may share a few words after their system prompt that the third does not.
BRANCH_MARGIN = 16
SMALLEST_GAIN = 4


class Planner:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The length and the last tokens of recent prompts.
        self._recent: collections.deque[tuple[int, tuple[int, ...]]]
        self._recent = collections.deque(maxlen=REMEMBERED_PROMPTS)
        # Openings that were dropped, each with the one token before it.
        self._endings: collections.deque[tuple[int, ...]]
        self._endings = collections.deque(maxlen=REMEMBERED_ENDINGS)

    def plan(self, tokens: Sequence[int], resumed: int, common: int) -> list[int]:
        """Rising positions after `resumed`. The store has seen the first `common` tokens."""
        ending = tuple(tokens[-2 * LONGEST_OPENING :])
        with self._lock:
            self._learn(tokens, common)
            self._recent.append((len(tokens), ending))
            dropped = {len(known) - 1 for known in self._endings if ending[-len(known) :] == known}
        distances = dropped or set(FIRST_GUESSES)
        if dropped == {0}:
            distances = set(NOTHING_DROPPED)
        positions = {len(tokens) - distance for distance in distances}
        branch = min(common, len(tokens) - 1)
        if branch - resumed >= SMALLEST_GAIN:
            positions.add(branch)
        if branch - resumed > 2 * BRANCH_MARGIN:
            positions.add(branch - BRANCH_MARGIN)
        return sorted(position for position in positions if position > resumed)

    def _learn(self, tokens: Sequence[int], common: int) -> None:
        """Finds the previous turn's prompt, and notes how much of its end this one has dropped."""
        for length, ending in reversed(self._recent):
            start = length - len(ending)
            if length >= len(tokens) or common <= start:
                continue
            kept = 0
            while kept < len(ending) and tokens[start + kept] == ending[kept]:
                kept += 1
            dropped = len(ending) - kept
            if kept > dropped and start + kept <= common:
                if ending[kept - 1 :] not in self._endings:
                    self._endings.append(ending[kept - 1 :])
                return
