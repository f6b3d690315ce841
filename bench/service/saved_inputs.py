"""What a user has entered that an address cannot hold."""

from typing import Any

from bench.core.errors import InputError
from bench.core.workload import Upload
from bench.service.library import Library
from bench.store import key_values
from bench.store.uploads import find_upload, is_uploaded, save_upload

AWAITED = "awaited"


def keep(library: Library, kind: str, value: Any) -> str:
    """Gives the digest that stands for it."""
    with library.open() as db:
        return key_values.save_long(db, kind, value)


def kept(library: Library, kind: str, digest: str, of_type: Any) -> Any:
    with library.open() as db:
        found = key_values.find_long(db, kind, digest, of_type)
    if found is None:
        raise InputError(f"The {kind} in this address is not in the store. Enter it again.")
    return found


def keep_profile(library: Library, hours: tuple[float, ...]) -> str:
    with library.open() as db:
        return key_values.save_profile(db, hours)


def kept_profile(library: Library, digest: str) -> tuple[float, ...]:
    with library.open() as db:
        return key_values.load_profile(db, digest)


def keep_upload(library: Library, upload: Upload) -> str:
    with library.open() as db:
        save_upload(db, upload)
    return upload.digest()


def kept_upload(library: Library, digest: str) -> Upload:
    def load() -> Upload:
        with library.open() as db:
            found = find_upload(db, digest) if digest.isalnum() else None
        if found is None:
            raise InputError("The file in this address is not in the store. Upload it again.")
        return found

    return library.remember(("upload", digest), load)


def has_upload(library: Library, digest: str) -> bool:
    with library.open() as db:
        return is_uploaded(db, digest)


def await_job(library: Library, job_id: int | None, address: str = "") -> None:
    """The question whose benchmark the user has yet to see the end of. None when they have."""
    with library.open() as db:
        key_values.remember(db, AWAITED, None if job_id is None else f"{job_id} {address}")


def awaited(library: Library) -> tuple[int, str] | None:
    with library.open() as db:
        job_id, _, address = (key_values.recall(db, AWAITED) or "").partition(" ")
    return (int(job_id), address) if job_id else None
