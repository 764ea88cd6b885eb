//! The store that several machines share.

use std::collections::BTreeMap;
use std::time::Duration;

use duebridge_engine::store::{Lease, Record, Store, StoreError, WriteBatch};
use postgres::Row;
use postgres::error::SqlState;
use postgres::types::{ToSql, Type};

use super::{Pool, schema};
use crate::key_range;

const CONNECTIONS: usize = 4;

// One statement, so that a writer that freezes holds no lock. The share lock makes the next holder wait until
// this write has landed.
const WRITE: &str = "
    WITH fence AS (
        SELECT $1 IS NULL OR EXISTS (SELECT FROM duebridge_leases WHERE name = $1 AND holder = $2 FOR SHARE) AS open
    ), deleted AS (
        DELETE FROM duebridge_records WHERE key = ANY($3) AND (SELECT open FROM fence)
    ), put AS (
        INSERT INTO duebridge_records SELECT * FROM unnest($4, $5) WHERE (SELECT open FROM fence)
        ON CONFLICT (key) DO UPDATE SET value = excluded.value
    )
    SELECT FROM fence WHERE open";
const ACQUIRE: &str = "
    INSERT INTO duebridge_leases AS lease VALUES ($1, $2, clock_timestamp() + make_interval(secs => $3))
    ON CONFLICT (name) DO UPDATE SET holder = $2, expires = clock_timestamp() + make_interval(secs => $3)
    WHERE lease.holder = $2 OR lease.expires <= clock_timestamp() RETURNING 1";
const RENEW: &str = "UPDATE duebridge_leases SET expires = clock_timestamp() + make_interval(secs => $3) \
    WHERE name = $1 AND holder = $2 RETURNING 1";

type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

/// A [`Store`] in PostgreSQL. Stores of different namespaces share the tables and see nothing of each other.
pub struct PostgresStore {
    pool: Pool,
    namespace: String,
}

impl PostgresStore {
    /// Creates the tables if they are missing.
    pub fn open(url: &str, namespace: &str) -> Result<Self, StoreError> {
        let store = Self::connect(url, namespace)?;
        schema::create_if_missing(&store.pool)?;
        Ok(store)
    }

    /// Gives `None` where the tables are missing.
    pub(crate) fn open_existing(url: &str, namespace: &str) -> Result<Option<Self>, StoreError> {
        let store = Self::connect(url, namespace)?;
        Ok(schema::exists(&store.pool)?.then_some(store))
    }

    fn connect(url: &str, namespace: &str) -> Result<Self, StoreError> {
        if namespace.len() > 500 || namespace.contains('\0') {
            return Err(StoreError::Unavailable(
                "this name cannot keep state in PostgreSQL. Use at most 500 bytes, without NUL".into(),
            ));
        }
        Ok(Self { pool: Pool::connect(url, CONNECTIONS)?, namespace: namespace.to_owned() })
    }

    fn key(&self, space: &str, key: impl AsRef<[u8]>) -> Vec<u8> {
        [self.namespace.as_bytes(), space.as_bytes(), key.as_ref()].join(&0)
    }

    /// Runs one statement, again if the server rolled it back in favour of another.
    fn change(&self, statement: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, StoreError> {
        self.query(statement, parameters, |error| {
            matches!(
                error.code(),
                Some(&SqlState::T_R_DEADLOCK_DETECTED | &SqlState::T_R_SERIALIZATION_FAILURE)
            )
        })
    }

    /// Runs one statement, again if the connection was lost.
    fn read(&self, statement: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, StoreError> {
        self.query(statement, parameters, |error| {
            error.code().is_none_or(|code| *code == SqlState::ADMIN_SHUTDOWN)
        })
    }

    /// Statements are not prepared, which takes one round trip and works through a connection pooler.
    fn query(
        &self,
        statement: &str,
        parameters: &[Parameter<'_>],
        may_repeat: fn(&postgres::Error) -> bool,
    ) -> Result<Vec<Row>, StoreError> {
        let mut repeats = 0..CONNECTIONS;
        loop {
            match self.pool.get()?.query_typed(statement, parameters) {
                Err(error) if may_repeat(&error) && repeats.next().is_some() => {}
                outcome => return outcome.map_err(|error| self.pool.explain(&error)),
            }
        }
    }

    fn on_lease(&self, statement: &str, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
        // Longer than anybody waits, and within PostgreSQL's range.
        let seconds = ttl.as_secs_f64().min(1e9);
        let name = self.key("", &lease.name);
        let parameters: [Parameter; 3] =
            [(&name, Type::BYTEA), (&lease.holder, Type::TEXT), (&seconds, Type::FLOAT8)];
        Ok(!self.change(statement, &parameters)?.is_empty())
    }

    fn key_and_value<'a>(&self, row: &'a Row, key_start: usize) -> Result<(&'a str, &'a [u8]), StoreError> {
        let key = row.try_get(0).ok().and_then(|key: &[u8]| str::from_utf8(key.get(key_start..)?).ok());
        key.zip(row.try_get(1).ok()).ok_or_else(|| {
            StoreError::Unreadable(format!(
                "the table duebridge_records at {} is damaged. Restore the database from a backup",
                self.pool.label()
            ))
        })
    }
}

impl Store for PostgresStore {
    fn get_many(
        &self,
        space: &str,
        keys: &[&str],
        found: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<(), StoreError> {
        if keys.is_empty() {
            return Ok(());
        }
        let mut order: Vec<usize> = (0..keys.len()).collect();
        order.sort_unstable_by_key(|&index| keys[index]);
        let wanted: Vec<_> = order.iter().map(|&index| self.key(space, keys[index])).collect();
        let statement = "SELECT key, value FROM duebridge_records WHERE key = ANY($1)";
        let key_start = self.key(space, "").len();
        for row in self.read(statement, &[(&wanted, Type::BYTEA_ARRAY)])? {
            let (key, value) = self.key_and_value(&row, key_start)?;
            let askers = &order[order.partition_point(|&index| keys[index] < key)..];
            askers.iter().take_while(|&&index| keys[index] == key).for_each(|&index| found(index, value));
        }
        Ok(())
    }

    fn scan(
        &self,
        space: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        let (from, until) = key_range(prefix, after);
        let (from, until) = (self.key(space, from), self.key(space, until));
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let rows = self.read(
            "SELECT key, value FROM duebridge_records WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3",
            &[(&from, Type::BYTEA), (&until, Type::BYTEA), (&limit, Type::INT8)],
        )?;
        let key_start = self.key(space, "").len();
        let record =
            |row| self.key_and_value(&row, key_start).map(|(key, value)| (key.to_owned(), value.to_vec()));
        rows.into_iter().map(record).collect()
    }

    fn write(&self, lease: Option<&Lease>, changes: &WriteBatch) -> Result<(), StoreError> {
        // All groups land at once, so only each key's last entry matters.
        let mut last = BTreeMap::new();
        for group in changes.groups() {
            last.extend(group.sorted().into_iter().map(|(key, value)| (self.key(group.space(), key), value)));
        }
        let deleted: Vec<_> = last.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| key).collect();
        let (keys, values): (Vec<_>, Vec<_>) =
            last.iter().filter_map(|(key, value)| Some((key, (*value)?))).unzip();
        let (name, holder) = lease.map(|lease| (self.key("", &lease.name), &lease.holder)).unzip();
        let landed = self.change(
            WRITE,
            &[
                (&name, Type::BYTEA),
                (&holder, Type::TEXT),
                (&deleted, Type::BYTEA_ARRAY),
                (&keys, Type::BYTEA_ARRAY),
                (&values, Type::BYTEA_ARRAY),
            ],
        )?;
        match lease {
            Some(lease) if landed.is_empty() => Err(StoreError::LeaseLost(lease.name.clone())),
            _ => Ok(()),
        }
    }

    fn swap(
        &self,
        space: &str,
        key: &str,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool, StoreError> {
        let statement = match (expected, new) {
            (None, None) => "SELECT WHERE NOT EXISTS (SELECT FROM duebridge_records WHERE key = $1)",
            (None, Some(_)) => {
                "INSERT INTO duebridge_records VALUES ($1, $3) ON CONFLICT DO NOTHING RETURNING 1"
            }
            (Some(_), None) => "DELETE FROM duebridge_records WHERE key = $1 AND value = $2 RETURNING 1",
            (Some(_), Some(_)) => {
                "UPDATE duebridge_records SET value = $3 WHERE key = $1 AND value = $2 RETURNING 1"
            }
        };
        let key = self.key(space, key);
        let swapped =
            self.change(statement, &[(&key, Type::BYTEA), (&expected, Type::BYTEA), (&new, Type::BYTEA)])?;
        Ok(!swapped.is_empty())
    }

    fn is_atomic(&self) -> bool {
        true
    }

    fn acquire(&self, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
        self.on_lease(ACQUIRE, lease, ttl)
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
