"""Replace ranges of bytes and leave every other byte as it is."""

import numpy as np
import polars as pl


def splice(data: bytes, starts: np.ndarray, ends: np.ndarray, texts: pl.Series) -> bytes:
    """Put each text in place of its range. The ranges are in order and do not overlap."""
    if not len(texts):
        return data
    firsts = np.concatenate([[0], ends])
    lengths = np.append(starts, [len(data)]) - firsts
    kept = pl.lit(pl.Series([data])).bin.slice(pl.Series(firsts), pl.Series(lengths))
    pieces = pl.concat([pl.select(kept.cast(pl.String)).to_series(), texts.cast(pl.String)])
    in_turn = np.empty(len(pieces), np.uint32)
    in_turn[0::2], in_turn[1::2] = np.arange(len(firsts)), np.arange(len(firsts), len(pieces))
    return pieces.gather(in_turn).str.join().cast(pl.Binary).item()


def enquote(texts: pl.Series, delimiter: str, always: bool = False) -> pl.Series:
    specials, joined = [delimiter, '"', "\n", "\r"], texts.str.join().item()
    if not (always or any(special in joined for special in specials)):
        return texts
    needs_quotes = texts.str.contains_any(specials).fill_null(False)
    in_quotes = '"' + texts.str.replace_all('"', '""', literal=True) + '"'
    return in_quotes if always else in_quotes.zip_with(needs_quotes, texts)
