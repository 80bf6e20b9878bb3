"""Text is handled as UTF-8 inside, and goes back out in the encoding that it came in."""

import codecs
import re

from impute_cli.errors import ImputeError, UsageError

BOM = codecs.BOM_UTF8
_CANDIDATES = ("utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be")


class Transcoder:
    """One file's encoding. It stays open for as long as the bytes are plain ASCII."""

    def __init__(self, source_name: str, encoding: str | None) -> None:
        self.source_name = source_name
        self.encoding = encoding
        self._decoder: codecs.IncrementalDecoder | None = None
        if encoding:
            try:
                "a".encode(encoding)
            except LookupError:
                raise UsageError(f"--encoding: {encoding!r} is not a text encoding.") from None

    def to_utf8(self, chunk: bytes, at_end: bool) -> bytes:
        if self._decoder is None:
            if self.encoding is None and chunk.isascii() and b"\0" not in chunk[:2]:
                return chunk
            self.encoding = _keeping_bom(self.encoding or _detect(chunk), chunk)
            self._decoder = codecs.getincrementaldecoder(self.encoding)()
        return self._decoder.decode(chunk, at_end).encode()

    def from_utf8(self, data: bytes) -> bytes:
        if self.encoding is None and not data.isascii():
            self.encoding = "utf-8"  # a fill has settled it: later input must agree
        if self.encoding in (None, "utf-8"):
            return data
        try:
            return data.decode().encode(str(self.encoding))
        except UnicodeEncodeError as error:
            raise ImputeError(
                f"A fill holds {error.object[error.start]!r}, which {self.encoding}, the encoding"
                f" of {self.source_name}, cannot write. Save the file as UTF-8."
            ) from None


def _detect(chunk: bytes) -> str:
    import chardet

    # Whole lines from the first telling byte on: a character cut in two would mislead.
    telling = re.search(rb"[^\x01-\x7f]", chunk)
    start = max(0, telling.start() - 200) // 2 * 2 if telling else 0
    sample = chunk[start : chunk.rfind(b"\n", start + 200) // 2 * 2 + 2 or None]
    return str(chardet.detect(sample, include_encodings=_CANDIDATES)["encoding"] or "utf-8")


def _keeping_bom(encoding: str, chunk: bytes) -> str:
    """The codec that leaves a byte-order mark in the text, so that it is written back as it was."""
    name = codecs.lookup(encoding).name
    if name == "utf-16":
        return "utf-16-be" if chunk.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
    return name.removesuffix("-sig")
