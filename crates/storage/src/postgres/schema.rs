//! The store's tables, and their format.

use duebridge_engine::store::StoreError;
use postgres::GenericClient;

use super::Pool;

const FORMAT: i32 = 2;
/// Where the rows of format 1 wait until their namespace is opened. A process of 0.1.0 that is still running finds
/// other columns under the old name, and fails without changing a record.
pub(super) const FORMAT_1_TABLE: &str = "duebridge_records_format_1";

const FORMAT_AND_LEASES: &str = "
    CREATE TABLE duebridge_store_format (version integer NOT NULL);
    INSERT INTO duebridge_store_format VALUES (0);
    CREATE TABLE duebridge_leases (name bytea PRIMARY KEY, holder text NOT NULL, expires timestamptz NOT NULL);";
// A key is bytes, so order does not depend on the database's collation, and with a single indexed column no stale
// statistic can talk the planner out of the index. The data is compressed already, and a block stays in its row.
const RECORDS: &str = "
    CREATE TABLE duebridge_records (
        key bytea PRIMARY KEY, digest bigint NOT NULL, records integer NOT NULL, data bytea NOT NULL
    ) WITH (toast_tuple_target = 8160);
    ALTER TABLE duebridge_records ALTER data SET STORAGE EXTERNAL;";

/// The tables of records that a database has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tables {
    Format1,
    Both,
    Format2,
}

/// Refuses tables of a newer format.
pub(super) fn tables(pool: &Pool) -> Result<Option<Tables>, StoreError> {
    let (client, explain) = (&mut *pool.get()?, |error| pool.explain(&error));
    Ok(match format(client).map_err(explain)? {
        None => None,
        Some(FORMAT) if exists(client, FORMAT_1_TABLE).map_err(explain)? => Some(Tables::Both),
        Some(FORMAT) => Some(Tables::Format2),
        Some(..FORMAT) => Some(Tables::Format1),
        Some(newer) => {
            let state = format!("the state in PostgreSQL at {}", pool.label());
            return Err(crate::newer_format(&state, newer, FORMAT));
        }
    })
}

pub(super) fn bring_up_to_date(pool: &Pool) -> Result<Tables, StoreError> {
    loop {
        match tables(pool)? {
            None | Some(Tables::Format1) => {
                create(&mut *pool.get()?).map_err(|error| pool.explain(&error))?
            }
            Some(tables) => return Ok(tables),
        }
    }
}

fn create(client: &mut postgres::Client) -> Result<(), postgres::Error> {
    let mut transaction = client.transaction()?;
    // Of several first starts, one creates and the others wait for it.
    transaction.batch_execute("SELECT pg_advisory_xact_lock(hashtext('duebridge_store_format'))")?;
    let first = match format(&mut transaction)? {
        None => FORMAT_AND_LEASES.to_owned(),
        Some(..FORMAT) => format!("ALTER TABLE duebridge_records RENAME TO {FORMAT_1_TABLE};"),
        Some(_) => return transaction.commit(),
    };
    transaction
        .batch_execute(&format!("{first} {RECORDS} UPDATE duebridge_store_format SET version = {FORMAT}"))?;
    transaction.commit()
}

/// A query sees a table that another start has just made; `to_regclass` may answer from a stale cache.
fn exists(client: &mut impl GenericClient, table: &str) -> Result<bool, postgres::Error> {
    let query =
        format!("SELECT FROM pg_tables WHERE tablename = '{table}' AND schemaname = current_schema()");
    Ok(!client.query_typed(&query, &[])?.is_empty())
}

fn format(client: &mut impl GenericClient) -> Result<Option<i32>, postgres::Error> {
    if !exists(client, "duebridge_store_format")? {
        return Ok(None);
    }
    client.query_typed_one("SELECT version FROM duebridge_store_format", &[])?.try_get(0)
}
