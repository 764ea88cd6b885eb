-- Times are microseconds since 1970. SERIAL_KEY stands for each database's own counting key.

-- One row holds all that a list or a finding needs, so neither reads the history.
CREATE TABLE control_handlers (
    seq SERIAL_KEY,
    id TEXT NOT NULL UNIQUE,
    variant TEXT NOT NULL,
    -- When time alone may next change the findings.
    check_at BIGINT,
    record TEXT NOT NULL,
    findings TEXT NOT NULL,
    recent_runs TEXT NOT NULL,
    summary TEXT NOT NULL
);
CREATE INDEX control_handlers_due ON control_handlers (check_at);

CREATE TABLE control_manifests (
    seq SERIAL_KEY,
    handler TEXT NOT NULL,
    run_id TEXT NOT NULL,
    object TEXT NOT NULL,
    status TEXT NOT NULL,
    -- The run's start, or else the arrival.
    run_at BIGINT NOT NULL,
    -- Counts the handler's arrivals, and decides between equal starts.
    turn BIGINT NOT NULL,
    reported_at BIGINT NOT NULL,
    body TEXT NOT NULL,
    UNIQUE (handler, run_id, object)
);
CREATE INDEX control_manifests_by_time ON control_manifests (handler, run_at, seq);
CREATE INDEX control_manifests_by_object ON control_manifests (handler, object, run_at, turn);
CREATE INDEX control_manifests_undelivered ON control_manifests (handler, status, run_at, seq)
    WHERE status <> 'delivered';

CREATE TABLE control_events (
    seq SERIAL_KEY,
    handler TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX control_events_by_handler ON control_events (handler, seq);

CREATE TABLE control_variants (
    seq SERIAL_KEY,
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    bundled BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    objects TEXT NOT NULL,
    model TEXT NOT NULL,
    UNIQUE (name, version)
);

CREATE TABLE control_tokens (
    seq SERIAL_KEY,
    id TEXT NOT NULL UNIQUE,
    hash TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    handler TEXT,
    name TEXT,
    created_at BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    expires_at BIGINT,
    revoked_at BIGINT
);

-- Written with the change that it tells of, and deleted once the receiver has taken it.
CREATE TABLE control_webhooks (
    seq SERIAL_KEY,
    id TEXT NOT NULL,
    claimed_until BIGINT NOT NULL,
    body TEXT NOT NULL
)
