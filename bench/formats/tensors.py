"""Lists a checkpoint's tensors from the headers of its safetensors files, and reads no weights."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

MAX_HEADER_BYTES = 100_000_000
"""The format's own limit."""


class Tensor(Struct, frozen=True):
    dtype: str
    data_offsets: tuple[int, int]

    @property
    def stored_bytes(self) -> int:
        return self.data_offsets[1] - self.data_offsets[0]


Tensors = dict[str, Tensor]


def read_headers(files: Iterable[Path]) -> Tensors:
    """Returns the tensors in these files, or none unless each is a complete safetensors file."""
    try:
        return {name: tensor for file in files for name, tensor in _header(file).items()}
    except (OSError, ValueError, msgspec.DecodeError):
        return {}


def _header(file: Path) -> Tensors:
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        if length > MAX_HEADER_BYTES:
            raise ValueError(f"{file} has no safetensors header")
        entries = msgspec.json.decode(stream.read(length), type=dict[str, msgspec.Raw])
    entries.pop("__metadata__", None)
    tensors = {name: msgspec.json.decode(entry, type=Tensor) for name, entry in entries.items()}
    if 8 + length + sum(tensor.stored_bytes for tensor in tensors.values()) != file.stat().st_size:
        raise ValueError(f"{file} is not as long as its header says")
    return tensors
