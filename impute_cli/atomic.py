"""Write a file so that it appears whole or not at all."""

import os
import signal
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from impute_cli.errors import ImputeError

_temporaries: set[str] = set()


def end_quietly_on_signals(last_words: Callable[[], None] = lambda: None) -> None:
    """End at once and leave no litter. Unwinding would wait for threads, or break an import."""

    def end(number: int, _: object) -> None:
        remove_temporaries()
        last_words()
        os._exit(128 + number)

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), end)


def remove_temporaries() -> None:
    for temporary in list(_temporaries):
        with suppress(OSError):
            os.unlink(temporary)


def remove_leftovers(path: str) -> None:
    """Clear away what a writer of this path left when it was killed outright."""
    folder, stem = os.path.dirname(os.path.realpath(path)), _temporary_stem(os.path.realpath(path))
    for name in os.listdir(folder):
        if name.startswith(stem):
            with suppress(OSError):
                os.unlink(os.path.join(folder, name))


def _temporary_stem(target: str) -> str:
    return f".impute-{zlib.crc32(os.fsencode(os.path.basename(target))):08x}-"


def is_stream(path: str) -> bool:
    """Whether the path is standard output, a pipe or a device, which cannot be replaced."""
    if path == "-" or os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return True
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def write_whole(path: str) -> Iterator[BinaryIO]:
    if path in ("-", "/dev/stdout"):
        with open(1, "wb", closefd=False) as file:
            yield file
    elif is_stream(path):
        with open(path, "ab") as file:  # appending, in case a shell's >> is behind it
            yield file
    else:
        with _replacing(path) as file:
            yield file


@contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    target = os.path.realpath(path)  # a symlink stays, and what it points to is replaced
    folder = os.path.dirname(target)
    old = os.stat(target) if os.path.exists(target) else None
    if old and not os.access(target, os.W_OK):
        raise ImputeError(f"{path} is read-only.")
    if path.endswith(os.sep):
        raise ImputeError(f"{path}: no such folder.")
    temporary = os.path.join(folder, f"{_temporary_stem(target)}{os.urandom(6).hex()}.tmp")
    mode = 0o600 if old else 0o666
    _temporaries.add(temporary)
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            if old:
                with suppress(PermissionError, AttributeError):  # only root can give a file away
                    os.chown(temporary, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
                os.chmod(temporary, stat.S_IMODE(old.st_mode))
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename in (None, temporary):
            error.filename = path
        raise
    finally:
        _temporaries.discard(temporary)
