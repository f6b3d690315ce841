"""A file of tickets whose text can be searched for in the bytes of a store."""

import base64
import subprocess
from pathlib import Path

PRIVATE = (b"zebrafish", b"okapi", b"narwhal")
"""In the tickets' inputs, their labels and the instruction."""
INSTRUCTION = "Sort these for the narwhal desk."


def tickets(path, rows=30, word="zebrafish", label="okapi"):
    lines = "".join(f"{word} ticket {n},{label}-{n % 2}\n" for n in range(1, rows + 1))
    Path(path).write_text(f"text,label\n{lines}")
    return path


def found_in(store, words=PRIVATE):
    """Those that are in the store, its WAL or its folder, also in base64 as a kept file is.

    Another process reads them, since closing the store's file here would drop SQLite's locks.
    """
    files = [path for path in store.parent.glob(f"{store.name}*") if path.is_file()]
    files += [path for path in Path(f"{store}-files").rglob("*") if path.is_file()]
    data = subprocess.run(["cat", *files], capture_output=True).stdout

    def spellings(word):
        whole_groups = (word[start:][: (len(word) - start) // 3 * 3] for start in range(3))
        return [word, *(base64.b64encode(part) for part in whole_groups if len(part) >= 6)]

    return [word for word in words if any(spelt in data for spelt in spellings(word))]
