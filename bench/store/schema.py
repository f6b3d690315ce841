"""Defines the store's tables as migrations. Never edit a released one: add another after it."""

import json
import zlib
from contextlib import suppress

from sqlite_utils import Database, Migrations

migrations = Migrations("sizeup")
LEFTOVERS = "leftovers"
"""A key that an upgrade puts in `meta`, until text that earlier releases left has been erased."""


@migrations()
def m001_first_tables(db: Database) -> None:
    for statement in (
        "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
        "CREATE TABLE uploads (digest TEXT PRIMARY KEY, document TEXT NOT NULL)",
        """CREATE TABLE jobs (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            document TEXT NOT NULL,
            state TEXT NOT NULL DEFAULT 'queued',
            holder TEXT,
            mark TEXT NOT NULL,
            stage TEXT NOT NULL DEFAULT '',
            progress REAL NOT NULL DEFAULT 0,
            left_s REAL,
            message TEXT NOT NULL DEFAULT '',
            cancel_requested INTEGER NOT NULL DEFAULT 0,
            created_at TEXT NOT NULL
        )""",
        """CREATE TABLE runs (
            id TEXT PRIMARY KEY,
            built_in INTEGER NOT NULL,
            job_id INTEGER REFERENCES jobs (id),
            side INTEGER,
            document TEXT NOT NULL
        )""",
        "CREATE INDEX runs_by_job ON runs (job_id)",
        """CREATE TABLE steps (
            id INTEGER PRIMARY KEY,
            run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
            document TEXT NOT NULL
        )""",
        "CREATE INDEX steps_by_run ON steps (run_id)",
        """CREATE TABLE requests (
            step_id INTEGER NOT NULL REFERENCES steps (id) ON DELETE CASCADE,
            number INTEGER NOT NULL,
            scheduled_s REAL NOT NULL,
            sent_s REAL,
            first_token_s REAL,
            last_token_s REAL,
            done_s REAL,
            input_tokens INTEGER,
            output_tokens INTEGER,
            asked_tokens INTEGER,
            error TEXT NOT NULL,
            PRIMARY KEY (step_id, number)
        ) WITHOUT ROWID""",
        """CREATE TABLE links (
            id TEXT PRIMARY KEY,
            title TEXT NOT NULL,
            created_at TEXT NOT NULL,
            snapshot BLOB
        )""",
    ):
        db.execute(statement)


@migrations()
def m002_resuming_and_revision(db: Database) -> None:
    db.execute("ALTER TABLE jobs ADD COLUMN attended INTEGER NOT NULL DEFAULT 0")
    db.execute("ALTER TABLE jobs ADD COLUMN interruptions INTEGER NOT NULL DEFAULT 0")
    db.execute("ALTER TABLE runs ADD COLUMN stamp TEXT NOT NULL DEFAULT ''")
    db.execute("INSERT INTO meta VALUES ('revision', hex(randomblob(8)))")
    revise = "UPDATE meta SET value = hex(randomblob(8)) WHERE key = 'revision'"
    stamp = "UPDATE runs SET stamp = hex(randomblob(8)) WHERE id ="
    for name, event, action in (
        ("run_added", "INSERT ON runs", f"{stamp} NEW.id"),
        ("run_changed", "UPDATE OF document ON runs", f"{stamp} NEW.id"),
        ("step_added", "INSERT ON steps", f"{stamp} NEW.run_id"),
        ("run_stamped", "UPDATE OF stamp ON runs", revise),
        ("run_deleted", "DELETE ON runs", revise),
    ):
        db.execute(f"CREATE TRIGGER {name} AFTER {event} BEGIN {action}; END")


@migrations()
def m003_deleted_runs(db: Database) -> None:
    db.execute(
        """CREATE TABLE deleted_runs (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL,
            place INTEGER NOT NULL,
            job_id INTEGER REFERENCES jobs (id),
            side INTEGER,
            document TEXT NOT NULL,
            whole BLOB NOT NULL
        )"""
    )


@migrations()
def m004_timed_tokens(db: Database) -> None:
    db.execute("ALTER TABLE requests ADD COLUMN timed_tokens INTEGER")


@migrations()
def m005_prices_and_analyses(db: Database) -> None:
    for statement in (
        """CREATE TABLE prices (
            thing TEXT NOT NULL,
            kind TEXT NOT NULL,
            document TEXT NOT NULL,
            PRIMARY KEY (thing, kind)
        )""",
        "CREATE TABLE scores (thing TEXT PRIMARY KEY, score REAL NOT NULL)",
        """CREATE TABLE analyses (
            run_id TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
            method TEXT NOT NULL,
            document BLOB NOT NULL
        )""",
        """CREATE TRIGGER analysis_outdated AFTER INSERT ON steps
            BEGIN DELETE FROM analyses WHERE run_id = NEW.run_id; END""",
    ):
        db.execute(statement)


@migrations()
def m006_models_of_links(db: Database) -> None:
    db.execute("ALTER TABLE links ADD COLUMN models TEXT NOT NULL DEFAULT '[]'")
    for (link_id,) in db.execute("SELECT id FROM links WHERE snapshot IS NOT NULL").fetchall():
        (packed,) = db.execute("SELECT snapshot FROM links WHERE id = ?", [link_id]).fetchone()
        # One damaged link must not keep the store shut.
        with suppress(zlib.error, ValueError, LookupError, TypeError):
            cards = json.loads(zlib.decompress(packed))["report"]["cards"]
            models = json.dumps([card["name"] for card in cards])
            db.execute("UPDATE links SET models = ? WHERE id = ?", [models, link_id])


@migrations()
def m007_evaluations(db: Database) -> None:
    revise = "BEGIN UPDATE meta SET value = hex(randomblob(8)) WHERE key = 'revision'; END"
    for statement in (
        """CREATE TABLE evaluations (
            id TEXT PRIMARY KEY,
            built_in INTEGER NOT NULL,
            document TEXT NOT NULL,
            stamp TEXT NOT NULL DEFAULT (hex(randomblob(8)))
        )""",
        """CREATE TABLE answers (
            evaluation_id TEXT NOT NULL REFERENCES evaluations (id) ON DELETE CASCADE,
            number INTEGER NOT NULL,
            document TEXT NOT NULL,
            asked TEXT,
            judge_asked TEXT,
            judge_reply TEXT,
            PRIMARY KEY (evaluation_id, number)
        )""",
        "CREATE INDEX answers_by_request ON answers (asked) WHERE asked IS NOT NULL",
        "CREATE INDEX answers_by_judging ON answers (judge_asked) WHERE judge_asked IS NOT NULL",
        """CREATE TABLE job_evaluations (
            job_id INTEGER NOT NULL REFERENCES jobs (id),
            side INTEGER NOT NULL,
            evaluation_id TEXT NOT NULL REFERENCES evaluations (id) ON DELETE CASCADE,
            PRIMARY KEY (job_id, side)
        )""",
        f"CREATE TRIGGER evaluation_added AFTER INSERT ON evaluations {revise}",
        f"CREATE TRIGGER evaluation_changed AFTER UPDATE OF document ON evaluations {revise}",
        f"CREATE TRIGGER evaluation_deleted AFTER DELETE ON evaluations {revise}",
    ):
        db.execute(statement)


@migrations()
def m008_tunings(db: Database) -> None:
    db.execute(
        """CREATE TABLE tunings (
            id TEXT PRIMARY KEY,
            job_id INTEGER REFERENCES jobs (id),
            side INTEGER,
            document TEXT NOT NULL
        )"""
    )


@migrations()
def m009_privacy(db: Database) -> None:
    db.execute("UPDATE links SET title = '' WHERE snapshot IS NULL")
    db.execute("CREATE TABLE deleted_evaluations (digest TEXT PRIMARY KEY)")
    db.execute("INSERT INTO meta VALUES ('alias_key', hex(randomblob(16)))")
    db.execute(
        """INSERT INTO meta SELECT 'leftovers', '' WHERE EXISTS
        (SELECT 1 FROM jobs UNION ALL SELECT 1 FROM uploads UNION ALL SELECT 1 FROM links)"""
    )


@migrations()
def m010_step_arrays(db: Database) -> None:
    db.execute(
        """CREATE TABLE step_arrays (
            step_id INTEGER NOT NULL REFERENCES steps (id) ON DELETE CASCADE,
            name TEXT NOT NULL,
            method TEXT NOT NULL,
            data BLOB NOT NULL,
            PRIMARY KEY (step_id, name)
        )"""
    )


@migrations()
def m011_sessions(db: Database) -> None:
    db.execute("ALTER TABLE requests ADD COLUMN session INTEGER")
    db.execute("ALTER TABLE requests ADD COLUMN repeated_tokens INTEGER")
