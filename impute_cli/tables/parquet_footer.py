"""What a Parquet file says of itself that Arrow does not pass on: its logical types, and its pages.

The numbers of fields are those of parquet.thrift, in Thrift's compact protocol.
"""

import io
from collections.abc import Iterator
from typing import BinaryIO

Fields = dict[int, tuple[int, bytes]]  # a struct: by field number, the type and the value's bytes

_BYTE, _DOUBLE, _BINARY, _LIST, _SET, _STRUCT = 3, 7, 8, 9, 10, 12
_INTEGERS = (4, 5, 6)
_SCHEMA = 2  # of FileMetaData
_PHYSICAL_TYPE, _LENGTH, _NAME, _N_CHILDREN = 1, 2, 4, 5  # of SchemaElement
_ANNOTATIONS = (6, 7, 8, 10)  # the converted type, scale, precision and the logical type
_PAGE_TYPE, _PAGE_SIZE, _PAGE_CHECKSUM = 1, 3, 4  # of PageHeader
_DICTIONARY_PAGE, _DATA_PAGE_V2 = 2, 3
_MOST_HEADER_BYTES = 1 << 16


def read_footer(file: BinaryIO) -> bytes:
    file.seek(-8, io.SEEK_END)
    size = int.from_bytes(file.read(4), "little")
    file.seek(-8 - size, io.SEEK_END)
    return file.read(size)


def with_logical_types(footer: bytes, original: bytes) -> bytes:
    """Arrow reads an INTERVAL as bytes and a VARIANT as a struct. Say again what they are."""
    start, elements, end = _schema_of(footer)
    was = dict(_by_place(_schema_of(original)[1]))
    for place, element in _by_place(elements):
        old = was.get(place)
        if old is None or any(old.get(n) != element.get(n) for n in (_PHYSICAL_TYPE, _LENGTH)):
            continue
        is_list_or_map = _PHYSICAL_TYPE not in element and any(n in element for n in _ANNOTATIONS)
        for number in () if is_list_or_map else _ANNOTATIONS:
            element.pop(number, None)
            element |= {number: old[number]} if number in old else {}
    return footer[:start] + b"".join(map(_write_struct, elements)) + footer[end:]


def first_data_page(file: BinaryIO, offset: int) -> tuple[str, bool]:
    """The version of a column chunk's pages, and whether they have checksums."""
    file.seek(offset)
    reader = io.BytesIO(file.read(_MOST_HEADER_BYTES))
    header: Fields = {}
    for number, kind in _field_headers(reader):
        if number > _PAGE_CHECKSUM and _integer(header[_PAGE_TYPE]) != _DICTIONARY_PAGE:
            break  # the statistics that follow may be of any length
        header[number] = kind, _read_value(reader, kind)
    page_type = _integer(header[_PAGE_TYPE])
    if page_type == _DICTIONARY_PAGE:
        return first_data_page(file, offset + reader.tell() + _integer(header[_PAGE_SIZE]))
    return "2.0" if page_type == _DATA_PAGE_V2 else "1.0", _PAGE_CHECKSUM in header


def _schema_of(footer: bytes) -> tuple[int, list[Fields], int]:
    """The schema's elements, depth first, between the places where they start and end."""
    reader = io.BytesIO(footer)
    for number, kind in _field_headers(reader):
        if number == _SCHEMA:
            break
        _read_value(reader, kind)
    n_elements, start = _list_header(reader)[0], reader.tell()
    return start, [_read_struct(reader) for _ in range(n_elements)], reader.tell()


def _by_place(elements: list[Fields]) -> Iterator[tuple[object, Fields]]:
    """Writers name a list's levels differently, so a leaf goes by its number, a group by its name."""
    n_leaves = 0
    for element in elements[1:]:
        is_leaf = _N_CHILDREN not in element or not _integer(element[_N_CHILDREN])
        yield n_leaves if is_leaf else (n_leaves, element[_NAME], element[_N_CHILDREN]), element
        n_leaves += is_leaf


def _field_headers(reader: io.BytesIO) -> Iterator[tuple[int, int]]:
    number = 0
    while header := reader.read(1)[0]:
        number = number + (header >> 4) if header >> 4 else _varint(reader) >> 1
        yield number, header & 15


def _read_struct(reader: io.BytesIO) -> Fields:
    return {number: (kind, _read_value(reader, kind)) for number, kind in _field_headers(reader)}


def _write_struct(fields: Fields) -> bytes:
    numbers = sorted(fields)
    steps = (number - before for before, number in zip([0, *numbers], numbers, strict=False))
    parts = (
        bytes([step << 4 | fields[number][0]]) + fields[number][1]
        for step, number in zip(steps, numbers, strict=True)
    )
    return b"".join(parts) + b"\0"


def _read_value(reader: io.BytesIO, kind: int) -> bytes:
    """A boolean field has no bytes: its type is its value."""
    start = reader.tell()
    if kind in _INTEGERS:
        _varint(reader)
    elif kind in (_BYTE, _DOUBLE, _BINARY):
        reader.read(_varint(reader) if kind == _BINARY else 8 if kind == _DOUBLE else 1)
    elif kind in (_LIST, _SET):
        n_items, item_kind = _list_header(reader)
        for _ in range(n_items):
            _read_value(reader, max(item_kind, _BYTE))
    elif kind == _STRUCT:
        _read_struct(reader)
    return reader.getvalue()[start : reader.tell()]


def _list_header(reader: io.BytesIO) -> tuple[int, int]:
    header = reader.read(1)[0]
    return _varint(reader) if header >> 4 == 15 else header >> 4, header & 15


def _varint(reader: io.BytesIO) -> int:
    value = shift = 0
    while (byte := reader.read(1)[0]) & 128:
        value, shift = value | (byte & 127) << shift, shift + 7
    return value | byte << shift


def _integer(field: tuple[int, bytes]) -> int:
    """One that is not negative."""
    return _varint(io.BytesIO(field[1])) >> 1
