"""Stores the uploaded prompts and traces that workloads refer to by digest."""

from sqlite_utils import Database

from bench.core.errors import InputError
from bench.core.run import from_json, to_json
from bench.core.workload import Upload, Workload
from bench.store.transaction import writing


def save_upload(db: Database, upload: Upload) -> None:
    """Stores an upload under its digest, unless it is empty or already there."""
    if not (upload.prompts or upload.trace):
        return
    with writing(db):
        db.execute(
            "INSERT OR IGNORE INTO uploads VALUES (?, ?)", [upload.digest(), to_json(upload)]
        )


def is_uploaded(db: Database, digest: str) -> bool:
    return db.execute("SELECT 1 FROM uploads WHERE digest = ?", [digest]).fetchone() is not None


def find_upload(db: Database, digest: str | None) -> Upload | None:
    """Returns the upload with this digest, or None if the store lacks it."""
    row = db.execute("SELECT document FROM uploads WHERE digest = ?", [digest]).fetchone()
    upload: Upload | None = from_json(row[0], Upload) if row else None
    return upload


def load_upload(db: Database, workload: Workload) -> Upload:
    """Returns a workload's upload, which is empty if the workload has no file.

    It raises an `InputError` if the store lacks the file.
    """
    upload = find_upload(db, workload.upload) if workload.upload else Upload()
    if upload is None:
        raise InputError(f"The file behind {workload.label} is not in this store. Upload it again.")
    return upload
