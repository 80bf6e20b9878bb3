"""Write a file so that it appears whole or not at all."""

import io
import os
import signal
import stat
import sys
import zlib
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from impute_cli.errors import ImputeError
from impute_cli.scratch import NamedFile

_ACCESS_LIST = "system.posix_acl_access"
_BOUND_TO_THE_CONTENT = {"security.capability", "security.evm", "security.ima"}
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
def write_whole(path: str, is_in_place: bool = False) -> Generator[BinaryIO]:
    """In place, the file that is replaced is also the input, so no one else may be writing it."""
    if not is_stream(path):
        with _replacing(path, is_in_place) as file:
            yield file
        return
    is_standard = path in ("-", "/dev/stdout")
    # Appending, in case a shell's >> is behind the path.
    stream = NamedFile(1, "w", closefd=False) if is_standard else NamedFile(path, "a")
    stream.name = "standard output" if is_standard else path
    with io.BufferedWriter(stream) as file:
        yield file


@contextmanager
def _replacing(path: str, is_in_place: bool) -> Generator[BinaryIO]:
    target = os.path.realpath(path)  # a symlink stays, and what it points to is replaced
    folder = os.path.dirname(target)
    old = os.stat(target) if os.path.exists(target) else None
    if old and not os.access(target, os.W_OK):
        raise ImputeError(f"{path} is read-only.")
    if path.endswith(os.sep):
        raise ImputeError(f"{path}: no such folder.")
    temporary = os.path.join(folder, f"{_temporary_stem(target)}{os.urandom(6).hex()}.tmp")

    def refuse_other_writers() -> None:
        if not old:
            return
        # A network's file system may refuse every lease, which then tells nothing.
        is_open = is_in_place and _refuses_a_lease(target) and not _refuses_a_lease(temporary)
        if is_open or _has_changed(target, old, is_in_place):
            raise ImputeError(
                f"Another program is writing {path}, so it was left as it is."
                " Write the result to another file with -o."
            )

    _temporaries.add(temporary)
    try:
        os.close(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666))
        refuse_other_writers()
        raw = NamedFile(temporary, "r+")
        raw.name = path
        with io.BufferedWriter(raw) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            _copy_access(target, old, temporary)
        refuse_other_writers()
        _remove_hadoops_checksum(target)
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = path
        raise
    finally:
        _temporaries.discard(temporary)


def _has_changed(target: str, old: os.stat_result, is_in_place: bool) -> bool:
    """An output that another run has replaced or removed has lost nothing; an input may have."""
    if not (os.path.exists(target) and os.path.samestat(now := os.stat(target), old)):
        return is_in_place
    return (now.st_size, now.st_mtime_ns) != (old.st_size, old.st_mtime_ns)


def _refuses_a_lease(path: str) -> bool:
    """Linux gives no read lease on a file that is open for writing."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with open(path, "rb") as file:  # closing it releases the lease
            # A writer's open would send SIGIO, which kills. SIGURG is ignored.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _copy_access(source: str, old: os.stat_result, copy: str) -> None:
    """The owner, the extended attributes and the permissions, as far as we may give them."""
    if hasattr(os, "chown"):
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):  # only root gives a file away, and only to users that it knows
                os.chown(copy, owner, group)
    mode = stat.S_IMODE(old.st_mode)
    if not _copy_attributes(source, copy) or os.stat(copy).st_gid != old.st_gid:
        mode &= ~0o070 | (mode & 0o007) << 3  # the group's rights were meant for other people
    os.chmod(copy, mode)


def _copy_attributes(source: str, copy: str) -> bool:
    """Returns whether the copy's access list, or lack of one, is that of the source."""
    if sys.platform != "linux":
        return True
    try:
        names = os.listxattr(source)
    except OSError:
        return True
    with suppress(OSError):  # one that the folder handed down
        os.removexattr(copy, _ACCESS_LIST)
    for name in set(names) - _BOUND_TO_THE_CONTENT:
        with suppress(OSError):
            os.setxattr(copy, name, os.getxattr(source, name))
    return (_ACCESS_LIST in names) == (_ACCESS_LIST in os.listxattr(copy))


def _remove_hadoops_checksum(target: str) -> None:
    """Spark refuses a file that does not match the checksum beside it, and reads one without."""
    folder, name = os.path.split(target)
    checksum = os.path.join(folder, f".{name}.crc")
    if os.path.isfile(checksum) and Path(checksum).read_bytes().startswith(b"crc\0"):
        os.unlink(checksum)
