"""Files on disk whose errors say which disk it was."""

import io
import os
import tempfile
from typing import Any, BinaryIO


class NamedFile(io.FileIO):
    """The system names no file when a write fails, and a run may be writing several."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            error.filename = self.name
            raise


def scratch_file() -> BinaryIO:
    """A file that has no name on disk, so that no ending can leave it behind."""
    with tempfile.TemporaryFile(buffering=0) as nameless:
        file = NamedFile(os.dup(nameless.fileno()), "r+")
    file.name = f"A temporary file in {tempfile.gettempdir()} (TMPDIR)"
    return io.BufferedRandom(file)
