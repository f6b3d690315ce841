"""Lists the JSON files in a folder or a zip archive, without hidden ones."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath, PurePosixPath

from bench.core.errors import InputError
from bench.formats.text import check_size, read_file

SUFFIXES = (".json", ".jsonl")
MAX_FILES = 10_000


def in_folder(folder: Path) -> Iterator[tuple[str, bytes]]:
    """Yields the name and the content of each JSON file under a folder, in order of name."""
    names = []
    for path in folder.rglob("*"):
        if _is_wanted(name := path.relative_to(folder)) and path.is_file():
            names.append(name.as_posix())
            _check_count(str(folder), len(names))
    return ((name, read_file(folder / name)) for name in sorted(names))


def is_zip_of_them(data: bytes) -> bool:
    """Tells whether the data is a zip archive of JSON files, and not a workbook."""
    if not data.startswith(b"PK\x03\x04"):
        return False
    try:
        return bool(_members(zipfile.ZipFile(io.BytesIO(data))))
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return False


def in_zip(name: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    """Yields the name and the content of each JSON file in a zip archive, in order of name."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = _members(archive)
    _check_count(name, len(members))
    check_size(name, sum(member.file_size for member in members))
    for member in members:
        try:
            yield member.filename, archive.read(member)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
            raise InputError(f"{name} is damaged or has a password. Zip it again.") from error


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    wanted = (info for info in archive.infolist() if _is_wanted(PurePosixPath(info.filename)))
    return sorted(wanted, key=lambda info: info.filename)


def _is_wanted(path: PurePath) -> bool:
    return path.suffix.lower() in SUFFIXES and not any(part.startswith(".") for part in path.parts)


def _check_count(name: str, count: int) -> None:
    if count > MAX_FILES:
        raise InputError(f"{name} is over the limit of {MAX_FILES:,} files. Use a part of it.")
