"""Make the standard streams safe to use, whatever the caller did with them."""

import io
import os
import sys
from typing import Any


class _Unfailing(io.FileIO):
    """Messages that no one can receive must not change what a run does, or its status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def secure_standard_streams() -> None:
    """A closed stream's number would go to the next file opened, and its messages with it."""
    # Input and output get a stand-in that fails when used, since data is not to vanish.
    for number, access in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_WRONLY)):
        try:
            os.fstat(number)
        except OSError:
            os.set_inheritable(os.open(os.devnull, access), True)
    sys.stdout = sys.stdout or open(1, "w", closefd=False)  # noqa: SIM115
    if not os.isatty(2):
        raw, encoding = _Unfailing(2, "w", closefd=False), getattr(sys.stderr, "encoding", None)
        sys.stderr = io.TextIOWrapper(raw, encoding, "backslashreplace", write_through=True)
