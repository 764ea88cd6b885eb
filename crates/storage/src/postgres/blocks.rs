//! Blocks, large values and leases in PostgreSQL.
//!
//! A row's key is the namespace, the space, a letter for its kind, and then a block's last key or a value's key.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use duebridge_engine::store::{Lease, StoreError};
use postgres::Row;
use postgres::types::Type;

use super::namespace::{Namespace, Parameter};
use crate::packed::{END, Edit, Layout, Medium, Packing, Position, Reference, StoredBlock};

const BLOCK: &[u8] = b"b";
const VALUE: &[u8] = b"v";

// Each step finds a home and skips the other keys in it, so the work goes by the blocks and not by the keys. Finding
// a place in an array takes as long as the array is, so the keys are taken 256 at a time.
const HOMES: &str = "
    WITH RECURSIVE found (key, digest, data, keys) AS (
        SELECT $1, NULL::bigint, NULL::bytea, $3[start:start + 255] FROM generate_series(1, cardinality($3), 256) start
        UNION ALL
        SELECT home.*, keys FROM found, LATERAL (
            SELECT key, digest, data FROM duebridge_records
            WHERE key >= $1 || keys[width_bucket(substr(found.key, length($1) + 1), keys) + 1] AND key <= $2
            ORDER BY key LIMIT 1
        ) home
    )
    SELECT key, digest, data FROM found WHERE digest IS NOT NULL";
const ONWARDS: &str = "
    WITH RECURSIVE found (key, digest, data, beyond) AS (
        (SELECT key, digest, data, 0::bigint FROM duebridge_records WHERE key >= $1 AND key <= $2 ORDER BY key LIMIT 1)
        UNION ALL
        SELECT next.* FROM found, LATERAL (
            SELECT key, digest, data, beyond + records FROM duebridge_records WHERE key > found.key AND key <= $2
            ORDER BY key LIMIT 1
        ) next WHERE found.key < $3 AND beyond < $4
    )
    SELECT key, digest, data FROM found ORDER BY key";
// One statement, so that a writer that freezes holds no lock. The share lock makes the next holder wait until this
// write has landed. A digest covers its block's space and key, so it cannot match another block's.
const COMMIT: &str = "
    WITH fence AS (
        SELECT $1 IS NULL OR EXISTS (SELECT FROM duebridge_leases WHERE name = $1 AND holder = $2 FOR SHARE) AS open
    ), unchanged AS (
        SELECT FROM duebridge_records WHERE key = ANY($3) AND digest = ANY($4) ORDER BY key FOR UPDATE
    ), gate AS (
        SELECT open, open AND (SELECT count(*) FROM unchanged) = cardinality($3) AS lands FROM fence
    ), deleted AS (
        DELETE FROM duebridge_records WHERE key = ANY($5) AND (SELECT lands FROM gate)
    ), replaced AS (
        INSERT INTO duebridge_records SELECT * FROM unnest($6, $7, $8, $9) WHERE (SELECT lands FROM gate)
        ON CONFLICT (key) DO UPDATE SET digest = excluded.digest, records = excluded.records, data = excluded.data
    ), added AS (
        INSERT INTO duebridge_records SELECT * FROM unnest($10, $11, $12, $13) WHERE (SELECT lands FROM gate)
    )
    SELECT open, lands FROM gate";
const ACQUIRE: &str = "
    INSERT INTO duebridge_leases AS lease VALUES ($1, $2, clock_timestamp() + make_interval(secs => $3))
    ON CONFLICT (name) DO UPDATE SET holder = $2, expires = clock_timestamp() + make_interval(secs => $3)
    WHERE lease.holder = $2 OR lease.expires <= clock_timestamp() RETURNING 1";
const TAKE_OVER: &str = "
    UPDATE duebridge_leases SET holder = $2, expires = clock_timestamp() + make_interval(secs => $3)
    WHERE name = $1 AND split_part(holder, '#', 1) = split_part($2, '#', 1) RETURNING 1";
const RENEW: &str = "UPDATE duebridge_leases SET expires = clock_timestamp() + make_interval(secs => $3) \
    WHERE name = $1 AND holder = $2 RETURNING 1";

/// The [`Medium`] on PostgreSQL.
pub struct Blocks(pub(super) Arc<Namespace>);

/// Rows to write, column by column.
#[derive(Default)]
struct Rows<'a> {
    keys: Vec<Vec<u8>>,
    digests: Vec<i64>,
    records: Vec<i32>,
    data: Vec<&'a [u8]>,
}

impl<'a> Rows<'a> {
    fn push(&mut self, key: Vec<u8>, digest: u64, records: usize, data: &'a [u8]) {
        self.keys.push(key);
        self.digests.push(digest.cast_signed());
        self.records.push(records as i32);
        self.data.push(data);
    }

    fn parameters(&self) -> [Parameter<'_>; 4] {
        [
            (&self.keys, Type::BYTEA_ARRAY),
            (&self.digests, Type::INT8_ARRAY),
            (&self.records, Type::INT4_ARRAY),
            (&self.data, Type::BYTEA_ARRAY),
        ]
    }
}

impl Blocks {
    fn key(&self, space: &str, kind: &[u8], key: &[u8]) -> Vec<u8> {
        self.0.key(&[space.as_bytes(), kind, key])
    }

    fn blocks(&self, space: &str, rows: &[Row]) -> Result<Vec<StoredBlock>, StoreError> {
        let start = self.key(space, BLOCK, b"").len();
        let block = |row| {
            let (last, digest) = (self.0.key_of(row, start)?.to_vec(), self.0.column::<i64>(row, 1)?);
            Ok(StoredBlock {
                shard: 0,
                last,
                digest: Some(digest.cast_unsigned()),
                data: self.0.column(row, 2)?,
            })
        };
        if rows.is_empty() { Ok(vec![StoredBlock::vacant(0)]) } else { rows.iter().map(block).collect() }
    }

    fn lease_name(&self, lease: &Lease) -> Vec<u8> {
        self.0.key(&[b"", lease.name.as_bytes()])
    }

    fn on_lease(&self, statement: &str, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
        // Longer than anybody waits, and within PostgreSQL's range.
        let (name, seconds) = (self.lease_name(lease), ttl.as_secs_f64().min(1e9));
        self.0
            .change(statement, &[(&name, Type::BYTEA), (&lease.holder, Type::TEXT), (&seconds, Type::FLOAT8)])
    }
}

impl Medium for Blocks {
    fn layout(&self) -> Layout {
        Layout { shards: 1, packing: Packing::Quick, is_atomic: true }
    }

    fn homes(&self, space: &str, wanted: &[Position<'_>], _: u32) -> Result<Vec<StoredBlock>, StoreError> {
        let (start, end) = (self.key(space, BLOCK, b""), self.key(space, BLOCK, END));
        let rows = match wanted {
            // The server plans this one in a fraction of the time.
            [one] => self.0.read(
                "SELECT key, digest, data FROM duebridge_records WHERE key >= $1 AND key <= $2 ORDER BY key LIMIT 1",
                &[(&self.key(space, BLOCK, one.key), Type::BYTEA), (&end, Type::BYTEA)],
            ),
            _ => {
                let keys: Vec<&[u8]> = wanted.iter().map(|position| position.key).collect();
                self.0.read(HOMES, &[(&start, Type::BYTEA), (&end, Type::BYTEA), (&keys, Type::BYTEA_ARRAY)])
            }
        };
        self.blocks(space, &rows?)
    }

    fn onwards(
        &self,
        space: &str,
        starts: &[Position<'_>],
        until: &[u8],
        records: usize,
        _: u32,
    ) -> Result<Vec<Vec<StoredBlock>>, StoreError> {
        let records = i64::try_from(records).unwrap_or(i64::MAX);
        let read = |start: &Position<'_>| {
            let [from, end, until] = [start.key, END, until].map(|key| self.key(space, BLOCK, key));
            let parameters: [Parameter; 4] =
                [(&from, Type::BYTEA), (&end, Type::BYTEA), (&until, Type::BYTEA), (&records, Type::INT8)];
            self.blocks(space, &self.0.read(ONWARDS, &parameters)?)
        };
        starts.iter().map(read).collect()
    }

    fn values(&self, space: &str, wanted: &[(&str, Reference)]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let keys: Vec<_> = wanted.iter().map(|(key, _)| self.key(space, VALUE, key.as_bytes())).collect();
        let statement = "SELECT key, data FROM duebridge_records WHERE key = ANY($1)";
        let mut found = HashMap::<Vec<u8>, Vec<u8>>::new();
        for row in self.0.read(statement, &[(&keys, Type::BYTEA_ARRAY)])? {
            found.insert(self.0.column(&row, 0)?, self.0.column(&row, 1)?);
        }
        Ok(keys.iter().map(|key| found.remove(key)).collect())
    }

    fn commit(&self, lease: Option<&Lease>, edits: &[Edit<'_>]) -> Result<bool, StoreError> {
        let [mut expected, mut deleted, mut replaced, mut added] = std::array::from_fn(|_| Rows::default());
        for edit in edits {
            for change in &edit.blocks {
                let key = self.key(edit.space, BLOCK, &change.last);
                change.expected.into_iter().for_each(|digest| expected.push(key.clone(), digest, 0, &[]));
                match (&change.new, change.expected) {
                    (None, _) => deleted.keys.push(key),
                    (Some(new), Some(_)) => replaced.push(key, new.digest, new.records, &new.data),
                    (Some(new), None) => added.push(key, new.digest, new.records, &new.data),
                }
            }
            for change in &edit.values {
                let key = self.key(edit.space, VALUE, change.key.as_bytes());
                match &change.new {
                    None => deleted.keys.push(key),
                    Some((_, stored)) => replaced.push(key, 0, 0, stored),
                }
            }
        }
        let (name, holder) = lease.map(|lease| (self.lease_name(lease), &lease.holder)).unzip();
        let mut parameters: Vec<Parameter> = vec![(&name, Type::BYTEA), (&holder, Type::TEXT)];
        parameters.extend(expected.parameters().into_iter().take(2));
        parameters.extend(deleted.parameters().into_iter().take(1));
        parameters.extend(replaced.parameters().into_iter().chain(added.parameters()));
        let Some(rows) = self.0.try_change(COMMIT, &parameters)? else { return Ok(false) };
        let gate = rows.first().ok_or_else(|| self.damaged())?;
        match lease {
            Some(lease) if !self.0.column::<bool>(gate, 0)? => Err(StoreError::LeaseLost(lease.name.clone())),
            _ => self.0.column(gate, 1),
        }
    }

    fn damaged(&self) -> StoreError {
        self.0.damaged()
    }

    fn acquire(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
        self.on_lease(ACQUIRE, lease, ttl)
    }

    fn take_over(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
        self.on_lease(TAKE_OVER, lease, ttl)
    }

    fn renew(&self, lease: &Lease, ttl: Duration) -> Result<(), StoreError> {
        self.on_lease(RENEW, lease, ttl)?
            .then_some(())
            .ok_or_else(|| StoreError::LeaseLost(lease.name.clone()))
    }

    fn release(&self, lease: &Lease) -> Result<(), StoreError> {
        self.on_lease("DELETE FROM duebridge_leases WHERE name = $1 AND holder = $2", lease, Duration::ZERO)
            .map(drop)
    }
}
