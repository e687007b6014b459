"""A SQLite store that rejects a stale fencing token.

    baton lock stock -- python3 fenced_store.py FILE get KEY
    baton lock stock -- python3 fenced_store.py FILE put KEY VALUE

A holder can be frozen past the end of its lease, and then write as if it still had the lock. So the
store remembers the greatest token that it has seen for each lock, and refuses any lesser one."""
import contextlib
import os
import sqlite3
import sys
from collections.abc import Iterator


class Stale(Exception):
    """A later holder of the lock has used the store."""


@contextlib.contextmanager
def fenced(path: str, lock: str, token: int) -> Iterator[sqlite3.Connection]:
    """One transaction holds both the check and the work, so nobody can come between them.

    Reads go through it too. Otherwise an old holder could change what a new one has just read."""
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db, db:
        db.execute("BEGIN IMMEDIATE")
        db.execute("CREATE TABLE IF NOT EXISTS fences (lock TEXT PRIMARY KEY, token INTEGER)")
        db.execute("CREATE TABLE IF NOT EXISTS items (key TEXT PRIMARY KEY, value TEXT)")
        seen, = db.execute("SELECT max(token) FROM fences WHERE lock = ?", [lock]).fetchone()
        if seen is not None and token < seen:
            raise Stale(f"token {token} is stale: {seen} has been seen")
        db.execute("REPLACE INTO fences VALUES (?, ?)", [lock, token])
        yield db


def main() -> None:
    if sys.argv[2:3] != {4: ["get"], 5: ["put"]}.get(len(sys.argv)):
        sys.exit(__doc__)
    path, verb, *item = sys.argv[1:]
    with fenced(path, os.environ["BATON_LOCK"], int(os.environ["BATON_TOKEN"])) as db:
        if verb == "put":
            db.execute("REPLACE INTO items VALUES (?, ?)", item)
        else:
            for value, in db.execute("SELECT value FROM items WHERE key = ?", item):
                print(value)


if __name__ == "__main__":
    try:
        main()
    except Stale as why:
        sys.exit(str(why))
