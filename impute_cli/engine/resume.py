"""Know whether an output was made from today's input, bundle and options.

A digest of those is kept in the fraction of a second of the output's modification time. That
needs no file beside the data, which would trip up readers of the folder.
"""

import hashlib
import os
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from impute_cli.bundle import Bundle
from impute_cli.options import Options
from impute_cli.version import VERSION

_SECOND, _TICK = 10**9, 100  # in nanoseconds; NTFS keeps no finer time


def recipe_of(bundle: Bundle | None, options: Options, format_name: str | None) -> str:
    fills_alike = replace(options, threads=None, settings=sorted(options.settings.items()))  # type: ignore[arg-type]
    return f"{VERSION} {bundle and bundle.checksum()} {fills_alike} {format_name}"


@dataclass(frozen=True)
class Origin:
    description: str

    @classmethod
    def of(cls, input_path: str, recipe: str) -> Origin:
        """To be taken before the input is read, so that a change during the run shows later."""
        try:
            status = os.stat(input_path)
        except OSError:
            return cls("")
        return cls(f"{recipe} {status.st_size} {status.st_mtime_ns}")

    def stamp(self, output_path: str, has_holes: bool) -> None:
        now = time.time_ns()
        stamped = now - (now - self._fraction(has_holes)) % _SECOND
        with suppress(OSError):  # it is then done again, which does no harm
            os.utime(output_path, ns=(now, stamped))

    def has_made(self, output_path: str, is_strict: bool) -> bool:
        if not (self.description and os.path.isfile(output_path)):
            return False
        fraction = os.stat(output_path).st_mtime_ns % _SECOND
        return fraction in (self._fraction(False), self._fraction(not is_strict))

    def _fraction(self, has_holes: bool) -> int:
        digest = hashlib.sha256(os.fsencode(f"{self.description} {has_holes}")).digest()
        return int.from_bytes(digest[:8]) % (_SECOND // _TICK) * _TICK
