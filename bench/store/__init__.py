"""The SQLite store: all of Sizeup's SQL, and its migrations."""
