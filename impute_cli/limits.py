"""Sizes past which input is refused at once, before it can use up time or memory."""

MAX_COLUMNS = 20_000
MAX_FIELD_BYTES = 16 << 20
MAX_ROW_BYTES = 32 << 20
MAX_LABELS = 5_000
MAX_LABELS_IN_ALL = 50_000
