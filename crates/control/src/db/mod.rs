//! One dialect of SQL over SQLite and PostgreSQL.

mod database;
mod schema;
mod sql;
mod sqlite;

pub(crate) use database::Database;
pub(crate) use sql::{Param, Row, Sql, params};
pub(crate) use sqlite::SQLITE_FILE;
