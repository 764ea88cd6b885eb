//! The store's tables, and their format.

use duebridge_engine::store::StoreError;
use postgres::GenericClient;

use super::Pool;

const FORMAT: i32 = 1;

// A key is namespace, NUL, space, NUL, key, as bytes. So order does not depend on the database's collation,
// and with a single indexed column no stale statistic can talk the planner out of the index.
const SCHEMA: &str = "
    CREATE TABLE duebridge_store_format (version integer NOT NULL);
    CREATE TABLE duebridge_records (key bytea PRIMARY KEY, value bytea NOT NULL);
    CREATE TABLE duebridge_leases (name bytea PRIMARY KEY, holder text NOT NULL, expires timestamptz NOT NULL);";

/// Gives whether the tables are there, and refuses those of a newer format.
pub(super) fn exists(pool: &Pool) -> Result<bool, StoreError> {
    let found = format(&mut *pool.get()?).map_err(|error| pool.explain(&error))?;
    match found {
        Some(newer) if newer > FORMAT => Err(crate::newer_format(
            &format_args!("the state in PostgreSQL at {}", pool.label()),
            newer,
            FORMAT,
        )),
        found => Ok(found.is_some()),
    }
}

pub(super) fn create_if_missing(pool: &Pool) -> Result<(), StoreError> {
    while !exists(pool)? {
        create(&mut *pool.get()?).map_err(|error| pool.explain(&error))?;
    }
    Ok(())
}

fn create(client: &mut postgres::Client) -> Result<(), postgres::Error> {
    let mut transaction = client.transaction()?;
    // Of several first starts, one creates and the others wait for it.
    transaction.batch_execute("SELECT pg_advisory_xact_lock(hashtext('duebridge_store_format'))")?;
    if format(&mut transaction)?.is_none() {
        transaction
            .batch_execute(&format!("{SCHEMA} INSERT INTO duebridge_store_format VALUES ({FORMAT})"))?;
    }
    transaction.commit()
}

fn format(client: &mut impl GenericClient) -> Result<Option<i32>, postgres::Error> {
    // A query sees a table that another start has just made; `to_regclass` may answer from a stale cache.
    let table =
        "SELECT FROM pg_tables WHERE tablename = 'duebridge_store_format' AND schemaname = current_schema()";
    if client.query_typed(table, &[])?.is_empty() {
        return Ok(None);
    }
    client.query_typed_one("SELECT version FROM duebridge_store_format", &[])?.try_get(0)
}
