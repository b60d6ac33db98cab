-- Format 1. Times are milliseconds since the epoch, and lists are JSON.

CREATE TABLE scopes (
    id INTEGER PRIMARY KEY,
    project BLOB NOT NULL,
    -- Paths, each followed by a zero byte.
    policies BLOB NOT NULL,
    -- Denials that got no proposal, because too many were open.
    overflow INTEGER NOT NULL DEFAULT 0,
    UNIQUE (project, policies)
) STRICT;

CREATE TABLE proposals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    scope INTEGER NOT NULL REFERENCES scopes,
    host TEXT NOT NULL,
    port INTEGER NOT NULL,
    binary TEXT NOT NULL,
    restrictions TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('pending', 'approved', 'needs-address', 'rejected')),
    -- Null while it grants nothing.
    reach TEXT CHECK (reach IN ('public', 'pinned', 'declared')),
    allowed_ips TEXT NOT NULL DEFAULT '[]',
    addresses TEXT NOT NULL DEFAULT '[]',
    count INTEGER NOT NULL DEFAULT 0,
    first_seen INTEGER NOT NULL,
    last_seen INTEGER NOT NULL,
    risks TEXT NOT NULL,
    reason TEXT NOT NULL DEFAULT '',
    command TEXT NOT NULL,
    rule_name TEXT NOT NULL,
    intent TEXT NOT NULL,
    UNIQUE (scope, host, port, binary, restrictions)
) STRICT;

CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    proposal INTEGER NOT NULL REFERENCES proposals,
    time INTEGER NOT NULL,
    who TEXT NOT NULL,
    action TEXT NOT NULL,
    detail TEXT NOT NULL
) STRICT;

CREATE INDEX decisions_by_proposal ON decisions (proposal);
