"""Saves inputs that are too long for a page's address, which holds only their digest."""

from typing import Any

from bench.core.errors import InputError
from bench.core.workload import Upload
from bench.service.library import Library
from bench.store import key_values
from bench.store.uploads import find_upload, is_uploaded, save_upload

AWAITED = "awaited"


def save_input(library: Library, kind: str, value: Any) -> str:
    """Saves a value, and returns its digest."""
    with library.open() as db:
        return key_values.save_by_digest(db, kind, value)


def load_input(library: Library, kind: str, digest: str, of_type: Any) -> Any:
    """Loads a saved value by its digest."""
    with library.open() as db:
        value = key_values.find_by_digest(db, kind, digest, of_type)
    if value is None:
        raise InputError(f"The {kind} in this address is not in the store. Enter it again.")
    return value


def save_profile(library: Library, hours: tuple[float, ...]) -> str:
    """Saves a traffic profile, and returns its digest."""
    with library.open() as db:
        return key_values.save_profile(db, hours)


def load_profile(library: Library, digest: str) -> tuple[float, ...]:
    with library.open() as db:
        return key_values.load_profile(db, digest)


def store_upload(library: Library, upload: Upload) -> str:
    """Saves uploaded prompts or a trace, and returns the digest."""
    with library.open() as db:
        save_upload(db, upload)
    return upload.digest()


def load_upload(library: Library, digest: str) -> Upload:
    def load() -> Upload:
        with library.open() as db:
            upload = find_upload(db, digest) if digest.isalnum() else None
        if upload is None:
            raise InputError("The file in this address is not in the store. Upload it again.")
        return upload

    return library.remember(("upload", digest), load)


def has_upload(library: Library, digest: str) -> bool:
    with library.open() as db:
        return is_uploaded(db, digest)


def await_job(library: Library, job_id: int | None, address: str = "") -> None:
    """Records the job that the user is waiting for, and the address of the page to return to.

    Pass None once they have seen the job end.
    """
    with library.open() as db:
        key_values.remember(db, AWAITED, None if job_id is None else f"{job_id} {address}")


def awaited(library: Library) -> tuple[int, str] | None:
    """Returns the job id and the address that `await_job` recorded, if any."""
    with library.open() as db:
        job_id, _, address = (key_values.recall(db, AWAITED) or "").partition(" ")
    return (int(job_id), address) if job_id else None
