-- One row for each run, with what was decided about it when it was reported.
CREATE TABLE control_runs (
    seq SERIAL_KEY,
    handler TEXT NOT NULL,
    run_id TEXT NOT NULL,
    run_at BIGINT NOT NULL,
    delivered BIGINT NOT NULL,
    -- For filters: `,debtors:delivered,payments:failed,`
    states TEXT NOT NULL,
    -- Null until the program has made it from the manifests of an older format.
    brief TEXT,
    UNIQUE (handler, run_id)
);
INSERT INTO control_runs (handler, run_id, run_at, delivered, states)
    SELECT handler, run_id, MIN(run_at), 0, '' FROM control_manifests GROUP BY handler, run_id ORDER BY MIN(seq);
CREATE INDEX control_runs_by_time ON control_runs (handler, run_at, seq);
CREATE INDEX control_runs_undelivered ON control_runs (handler, run_at, seq) WHERE delivered = 0;
CREATE INDEX control_runs_without_brief ON control_runs (handler, run_at) WHERE brief IS NULL;

-- A manifest that says `failed` only because a pause stopped its run.
ALTER TABLE control_manifests ADD COLUMN paused BIGINT NOT NULL DEFAULT 0;
UPDATE control_manifests SET paused = 1 WHERE status = 'failed'
    AND body LIKE '%"error":"the data handler was paused during the run%' AND body NOT LIKE '%"overstated":%';

-- The summary's pause, for lists. Null until the program has brought the row up to this format.
ALTER TABLE control_handlers ADD COLUMN pause TEXT;

-- A JSON list, or null for all projects.
ALTER TABLE control_tokens ADD COLUMN projects TEXT;
-- Who has signed in by OpenID Connect. Such a session has an empty `token`.
ALTER TABLE control_sessions ADD COLUMN person TEXT
