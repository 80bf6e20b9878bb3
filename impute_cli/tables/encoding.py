"""Text is handled as UTF-8 inside, and goes back out in the encoding that it came in."""

import codecs

from impute_cli.errors import ImputeError, UsageError

BOM = codecs.BOM_UTF8
# A table has too few words to tell one-byte code pages apart. Each passes through as the first two.
_CANDIDATES = (
    *("cp1252", "latin-1", "utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
_LEAST_CONFIDENCE = 0.5


class Transcoder:
    """One file's encoding. It stays open for as long as the bytes are plain ASCII."""

    def __init__(self, source_name: str, encoding: str | None) -> None:
        self.source_name = source_name
        self.encoding = encoding
        self.is_a_guess = False
        self._decoder: codecs.IncrementalDecoder | None = None
        if encoding:
            try:
                "a".encode(encoding)
            except LookupError:
                raise UsageError(f"--encoding: {encoding!r} is not a text encoding.") from None

    def to_utf8(self, chunk: bytes, at_end: bool) -> bytes:
        if self._decoder is None:
            if self.encoding is None:
                if chunk.isascii() and b"\0" not in chunk[:2]:
                    return chunk
                import chardet

                found = chardet.detect(chunk, max_bytes=len(chunk), include_encodings=_CANDIDATES)
                self.encoding = found["encoding"] or "utf-8"
                self.is_a_guess = found["confidence"] < _LEAST_CONFIDENCE
            self.encoding = _keeping_bom(self.encoding, chunk)
            self._decoder = codecs.getincrementaldecoder(self.encoding)()
        return self._decoder.decode(chunk, at_end).encode()

    def refuse_a_guess(self) -> None:
        """A wrong guess gives the same bytes back, but would garble text that leaves as UTF-8."""
        if self.is_a_guess:
            raise ImputeError(
                f"{self.source_name} is not UTF-8, and {self.encoding} is only a guess, so converting"
                " it could garble its text. Name its encoding with --encoding."
            )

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


def _keeping_bom(encoding: str, chunk: bytes) -> str:
    """The codec that leaves a byte-order mark in the text, so that it is written back as it was."""
    name = codecs.lookup(encoding).name
    if name in ("utf-16", "utf-32"):
        is_big_endian = chunk.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
        return f"{name}-be" if is_big_endian else f"{name}-le"
    return name.removesuffix("-sig")
