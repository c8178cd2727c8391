"""An ONNX file's graph and its metadata, read apart.

A supermarket's metadata is as large as the networks, and onnxruntime would copy it several times and then keep it.
The file is a row of protobuf fields, each a number or a length and that many bytes.
"""

import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple

_METADATA, _KEY, _VALUE = 14, 1, 2
_NUMBER, _WITH_LENGTH = 0, 2


class _Field(NamedTuple):
    number: int
    start: int
    content: int
    end: int


def read_apart(path: Path) -> tuple[bytes, dict[str, str]]:
    """The model without its metadata, and the metadata. Raises `ValueError` for what is no whole ONNX file."""
    kept, metadata = [], {}
    with path.open("rb") as file:

        def read(start: int, end: int) -> bytes:
            file.seek(start)
            return file.read(end - start)

        fields = list(_fields(file, 0, file.seek(0, os.SEEK_END)))
        for is_metadata, group in groupby(fields, lambda field: field.number == _METADATA):
            row = list(group)
            if not is_metadata:
                kept.append(read(row[0].start, row[-1].end))
                continue
            for entry in row:
                parts = _fields(file, entry.content, entry.end)
                texts = {part.number: read(part.content, part.end).decode() for part in parts}
                metadata[texts.get(_KEY, "")] = texts.get(_VALUE, "")
    return b"".join(kept), metadata


def _fields(file: BinaryIO, start: int, end: int) -> Iterator[_Field]:
    while start < end:
        file.seek(start)
        (number, kind), value = divmod(_varint(file), 8), _varint(file)
        field = _Field(number, start, file.tell(), file.tell() + (value if kind == _WITH_LENGTH else 0))
        if not number or kind not in (_NUMBER, _WITH_LENGTH) or field.end > end:
            raise ValueError(f"byte {start} begins no whole field")
        yield field
        start = field.end


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 64, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise ValueError(f"a number breaks off at byte {file.tell()}")
