"""What the services' SQLite caches share."""

PRAGMAS = """
PRAGMA locking_mode = EXCLUSIVE;  -- A second replica that is given the same folder is refused.
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;      -- A power cut may lose the last commits, which Kafka still has.
PRAGMA secure_delete = ON;        -- What was erased does not stay in free pages.
"""
