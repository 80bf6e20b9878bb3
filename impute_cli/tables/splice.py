"""Replace ranges of bytes and leave every other byte as it is."""

import numpy as np
import polars as pl


def splice(data: bytes, starts: np.ndarray, ends: np.ndarray, texts: pl.Series) -> bytes:
    """Put each text in place of its range. The ranges are in order and do not overlap."""
    if not len(texts):
        return data
    kept_lengths = np.append(starts, [len(data)]) - np.concatenate([[0], ends])
    kept = np.frombuffer(data, np.uint8)
    if (ends > starts).any():
        kept = kept[_alternate(kept_lengths, ends - starts)]
    is_kept = _alternate(kept_lengths, texts.str.len_bytes().to_numpy())
    result = np.empty(len(is_kept), np.uint8)
    result[is_kept] = kept
    result[~is_kept] = np.frombuffer(texts.cast(pl.String).str.join().item().encode(), np.uint8)
    return result.tobytes()


def enquote(texts: pl.Series, delimiter: str, always: bool = False) -> pl.Series:
    specials, joined = [delimiter, '"', "\n", "\r"], texts.str.join().item()
    if not (always or any(special in joined for special in specials)):
        return texts
    needs_quotes = texts.str.contains_any(specials).fill_null(False)
    in_quotes = '"' + texts.str.replace_all('"', '""', literal=True) + '"'
    return in_quotes if always else in_quotes.zip_with(needs_quotes, texts)


def _alternate(true_lengths: np.ndarray, false_lengths: np.ndarray) -> np.ndarray:
    lengths = np.empty(len(true_lengths) + len(false_lengths), np.int64)
    lengths[0::2], lengths[1::2] = true_lengths, false_lengths
    return np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)
