use super::sql::{Sql, params};
use crate::error::{Error, Result};

/// Only ever add to this list. A change to a stored JSON document needs an entry too, even an empty one,
/// so that an older program refuses it.
const MIGRATIONS: [&str; 4] =
    [include_str!("001.sql"), include_str!("002.sql"), include_str!("003.sql"), include_str!("004.sql")];

pub(super) fn migrate(sql: Sql) -> Result<()> {
    let serial_key = match sql {
        Sql::Sqlite(..) => "INTEGER PRIMARY KEY",
        Sql::Postgres(..) => {
            // Servers that start together take turns.
            sql.run("SELECT pg_advisory_xact_lock(hashtext('duebridge control schema'))", &[])?;
            "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
        }
    };
    sql.run("CREATE TABLE IF NOT EXISTS control_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)", &[])?;
    let format = sql.one("SELECT value FROM control_meta WHERE name = 'format'", &[], |row| row.json(0))?;
    let format: usize = format.unwrap_or(0);
    let Some(pending) = MIGRATIONS.get(format..) else {
        return Err(Error::Storage(format!(
            "the control plane's database has format {format}, and this program knows only up to {}. \
             Nothing was changed; upgrade Duebridge",
            MIGRATIONS.len()
        )));
    };
    for (done, migration) in (format + 1..).zip(pending) {
        for statement in migration.split(";\n").filter(|statement| !statement.trim().is_empty()) {
            sql.run(&statement.replace("SERIAL_KEY,", &format!("{serial_key},")), &[])?;
        }
        sql.run(
            "INSERT INTO control_meta VALUES ('format', $1) ON CONFLICT (name) DO UPDATE SET value = $1",
            params![&done.to_string()],
        )?;
    }
    Ok(())
}
