"""Locates Sizeup's files: in the checkout, or in the user's data folder once it is installed."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

import platformdirs

from bench.core.errors import InputError, StoreError

PACKAGE = Path(__file__).resolve().parents[1]
DATA = PACKAGE / "data"
ROOT = PACKAGE.parent
IN_CHECKOUT = (ROOT / "pyproject.toml").exists() and (ROOT / "app.py").exists()
APP = ROOT / "app.py" if IN_CHECKOUT else ROOT / "sizeup_app" / "app.py"
HOME = ROOT if IN_CHECKOUT else platformdirs.user_data_path("sizeup")
ENGINE_FOLDER = HOME / ".engine"


def store_path() -> Path:
    """Returns the path of the SQLite store, which SIZEUP_STORE can override."""
    return Path(os.environ.get("SIZEUP_STORE") or HOME / "store.sqlite").expanduser().absolute()


def work_folder(store: Path) -> Path:
    """Returns the folder beside the store for logs, locks and sign-ins, and creates it."""
    folder = _work_folder_path(store)
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from error
    return folder


def _work_folder_path(store: Path) -> Path:
    return store.with_name(f"{store.name}-files")


def make_private(store: Path) -> None:
    """Takes all access to the store and its files away from everyone but their owner.

    A file that belongs to someone else, or is on a read-only disk, stays as it is.
    """
    real = store.resolve()  # SQLite keeps its own files beside a link's target
    for path in (real, Path(f"{real}-wal"), Path(f"{real}-shm"), _work_folder_path(store)):
        with suppress(OSError):
            status = path.stat()
            if status.st_uid == os.geteuid() and status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
                path.chmod(status.st_mode & stat.S_IRWXU)


def cannot_write(path: Path, error: OSError) -> StoreError:
    """Returns the error to raise when a file of the store cannot be written."""
    return StoreError(
        f"Cannot write {path}: {error.strerror}. Free some space or make it writable, or set "
        "SIZEUP_STORE elsewhere."
    )


def free_bytes(path: Path) -> int:
    """Returns the free space on the disk where the path is, or would be once created."""
    existing = next(place for place in (path, *path.parents) if os.path.exists(place))
    return shutil.disk_usage(existing).free


def write_file(path: Path, data: bytes, private: bool = False) -> None:
    """Writes a file that the user named. A new `private` one can be read only by its owner."""
    try:
        if private:
            path.touch(0o600)
        path.write_bytes(data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
