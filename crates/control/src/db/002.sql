-- The console's sessions, and the links that begin one.
CREATE TABLE control_sessions (
    hash TEXT PRIMARY KEY,
    is_link BIGINT NOT NULL,
    token TEXT NOT NULL,
    expires_at BIGINT NOT NULL
)
