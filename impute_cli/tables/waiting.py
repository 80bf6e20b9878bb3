"""Which rows of a live pipe have been held for as long as they may be."""

import time
from collections import deque

import numpy as np


class Waiting:
    def __init__(self, seconds: float = np.inf, n_rows: float = np.inf) -> None:
        self.seconds, self._n_rows = seconds, n_rows
        self._arrivals: deque[tuple[float, np.ndarray]] = deque()  # of the lines that may wait on
        self._n_held = self._line = 0

    @property
    def is_prompt(self) -> bool:
        """Whether a pause of a moment could be too long."""
        return self.seconds < 1 or self._n_rows < np.inf

    @property
    def holds_rows(self) -> bool:
        return bool(self._n_held)

    def arrived(self, lines: np.ndarray) -> None:
        if len(lines):
            self._arrivals.append((time.monotonic(), lines))
            self._n_held += len(lines)
        self._run_out(1)

    def overdue_line(self) -> int:
        self._run_out(0)
        return self._line

    def _run_out(self, n_spared: int) -> None:
        while len(self._arrivals) > n_spared:
            when, lines = self._arrivals[0]
            is_late = time.monotonic() - when >= self.seconds
            n_overdue = int(
                np.clip(np.inf if is_late else self._n_held - self._n_rows, 0, len(lines))
            )
            if not n_overdue:
                return
            self._line, self._n_held = int(lines[n_overdue - 1]), self._n_held - n_overdue
            self._arrivals.popleft()
            if n_overdue < len(lines):
                self._arrivals.appendleft((when, lines[n_overdue:]))
