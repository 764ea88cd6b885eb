-- What is asked of a data handler's agent, and what came of it.
CREATE TABLE control_requests (
    seq SERIAL_KEY,
    id TEXT NOT NULL UNIQUE,
    handler TEXT NOT NULL,
    is_open BIGINT NOT NULL,
    -- The version that a preview names, or 0.
    previewed BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX control_requests_by_handler ON control_requests (handler, seq);
CREATE INDEX control_requests_open ON control_requests (handler, seq) WHERE is_open = 1;

-- Each variant has one `live` version, and at most one `staged`. The others are `earlier` or `withdrawn`.
ALTER TABLE control_variants ADD COLUMN stage TEXT NOT NULL DEFAULT 'earlier';
UPDATE control_variants SET stage = 'live'
    WHERE version = (SELECT MAX(version) FROM control_variants AS other WHERE other.name = control_variants.name);
-- The text with `extends` resolved. It is empty until the program has filled it in.
ALTER TABLE control_variants ADD COLUMN resolved TEXT NOT NULL DEFAULT '';
-- The variant and version that it was resolved against, as JSON.
ALTER TABLE control_variants ADD COLUMN base TEXT NOT NULL DEFAULT 'null';
-- The ids of the data handlers that a staged version has been given to, as JSON.
ALTER TABLE control_variants ADD COLUMN given_to TEXT NOT NULL DEFAULT '[]'
