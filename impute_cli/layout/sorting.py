"""Sort more records than fit in memory."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from impute_cli.scratch import Spool

_RUN_BYTES = 16 << 20
_BLOCKS_IN_A_RUN = 128


def to_records(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """One record for each row of the arrays."""
    kind = [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()]
    records = np.empty(len(next(iter(arrays.values()))), kind)
    for name, array in arrays.items():
        records[name] = array
    return records


def sort_records(chunks: Iterable[np.ndarray], keys: Sequence[str]) -> RecordStream:
    """By the fields `keys`, which no two records share."""
    spool: Spool[np.ndarray] = Spool()
    runs: list[deque[int]] = []
    stream = RecordStream(chunks)
    while len(first := stream.take(1)):
        run = _sorted(_joined([first, stream.take(_RUN_BYTES // first.itemsize)]), keys)
        blocks = np.array_split(run, min(_BLOCKS_IN_A_RUN, len(run)))
        runs.append(deque(spool.put(block.copy(), block.nbytes // 8) for block in blocks))
    return RecordStream(_merged(runs, spool, keys))


class RecordStream:
    """Records in chunks of whatever size the taker wants."""

    def __init__(self, chunks: Iterable[np.ndarray]) -> None:
        self._chunks, self._rest = iter(chunks), np.zeros(0)

    def take(self, n_records: int) -> np.ndarray:
        """Fewer only at the end."""
        parts = [self._rest] if self._rest.dtype.names else []
        n_held = len(self._rest)
        while (n_held < n_records or not parts) and (chunk := next(self._chunks, None)) is not None:
            parts.append(chunk)
            n_held += len(chunk)
        if not parts:
            return self._rest
        records = parts[0] if len(parts) == 1 else _joined(parts)
        self._rest = records[n_records:]
        return records[:n_records]


def _merged(
    runs: list[deque[int]], spool: Spool[np.ndarray], keys: Sequence[str]
) -> Iterator[np.ndarray]:
    def key_of(record: np.void) -> tuple[int, ...]:
        return tuple(record[key] for key in keys)

    heads = [spool.take(run.popleft()) for run in runs]
    block_size = max(map(len, heads), default=0)
    while any(map(len, heads)):
        # No record that is still on disk can come before the lowest of these.
        ends = [key_of(head[-1]) for head, run in zip(heads, runs, strict=True) if run]
        cuts = [bisect_right(head, min(ends), key=key_of) if ends else len(head) for head in heads]
        yield _sorted(_joined([head[:cut] for head, cut in zip(heads, cuts, strict=True)]), keys)
        for i, (run, cut) in enumerate(zip(runs, cuts, strict=True)):
            heads[i] = heads[i][cut:]
            if run and len(heads[i]) < block_size:
                heads[i] = _joined([heads[i], spool.take(run.popleft())])


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """As plain bytes, which numpy copies far quicker than field by field."""
    kind = parts[0].dtype
    return np.concatenate([part.view(f"V{kind.itemsize}") for part in parts]).view(kind)


def _sorted(records: np.ndarray, keys: Sequence[str]) -> np.ndarray:
    order = np.lexsort([records[key] for key in reversed(keys)])
    return records.view(f"V{records.itemsize}")[order].view(records.dtype)
