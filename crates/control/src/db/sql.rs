//! Statements and their rows. Each driver checks a column's type, so a wrong or unknown one is an error.

use std::cell::RefCell;
use std::path::Path;

use duebridge_storage::postgres::{Connection, Pool};
use jiff::Timestamp;
use postgres::types::{FromSqlOwned, Type};
use rusqlite::types::{Assign, FromSql};
use rusqlite::{ErrorCode, ToSql, params_from_iter};
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// A connection that is lent for one read or one transaction. Parameters are `$1`, `$2` and so on.
#[derive(Clone, Copy)]
pub(crate) enum Sql<'a> {
    Sqlite(&'a rusqlite::Connection, &'a Path),
    Postgres(&'a RefCell<Connection>, &'a Pool),
}

impl Sql<'_> {
    pub(crate) fn all<T>(
        self,
        sql: &str,
        params: &[Param],
        read: impl Fn(Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        match self {
            Self::Sqlite(connection, path) => {
                let failed = |error| explain(path, &error);
                let mut statement = connection.prepare_cached(&sql.replace('$', "?")).map_err(failed)?;
                let rows = statement.query_map(params_from_iter(params), |row| Ok(read(Row::Sqlite(row))));
                rows.map_err(failed)?.map(|row| row.map_err(failed)?).collect()
            }
            Self::Postgres(client, pool) => {
                let typed = params.iter().map(|param| -> (&(dyn postgres::types::ToSql + Sync), Type) {
                    match param {
                        Param::Int(number) => (number, Type::INT8),
                        Param::Text(text) => (text, Type::TEXT),
                    }
                });
                let rows = client.borrow_mut().query_typed(sql, &typed.collect::<Vec<_>>());
                let rows = rows.map_err(|error| Error::storage(pool.explain(&error)))?;
                rows.iter().map(|row| read(Row::Postgres(row))).collect()
            }
        }
    }

    pub(crate) fn one<T>(
        self,
        sql: &str,
        params: &[Param],
        read: impl Fn(Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.into_iter().next())
    }

    /// Whether the statement gives a row.
    pub(crate) fn any(self, sql: &str, params: &[Param]) -> Result<bool> {
        Ok(self.one(sql, params, |_| Ok(()))?.is_some())
    }

    pub(crate) fn run(self, sql: &str, params: &[Param]) -> Result<()> {
        self.any(sql, params).map(drop)
    }

    /// Makes `select` keep other writers from its rows until the commit. SQLite has one writer anyway.
    pub(crate) fn locking(self, select: &str) -> String {
        if matches!(self, Self::Postgres(..)) { format!("{select} FOR UPDATE") } else { select.into() }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a postgres::Row),
}

impl Row<'_> {
    pub(crate) fn get<T: FromSql + FromSqlOwned>(self, index: usize) -> Result<T> {
        match self {
            Self::Sqlite(row) => row.get(index).map_err(Error::storage),
            Self::Postgres(row) => row.try_get(index).map_err(Error::storage),
        }
    }

    pub(crate) fn number<T: TryFrom<i64, Error: ToString>>(self, index: usize) -> Result<T> {
        self.get::<i64>(index)?.try_into().map_err(Error::storage)
    }

    pub(crate) fn time(self, index: usize) -> Result<Timestamp> {
        Timestamp::from_microsecond(self.get(index)?).map_err(Error::storage)
    }

    pub(crate) fn optional_time(self, index: usize) -> Result<Option<Timestamp>> {
        self.get::<Option<i64>>(index)?.map(|_| self.time(index)).transpose()
    }

    pub(crate) fn json<T: DeserializeOwned>(self, index: usize) -> Result<T> {
        Ok(serde_json::from_str(&self.get::<String>(index)?)?)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Param<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
}

/// `params![a, b]` turns each value into a [`Param`].
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::db::Param::from($value)),*] };
}
pub(crate) use params;

macro_rules! param_from {
    ($($kind:ty => |$value:ident| $param:expr;)*) => {
        $(impl<'a> From<$kind> for Param<'a> {
            fn from($value: $kind) -> Self { $param }
        })*
    };
}

param_from! {
    i64 => |number| Self::Int(Some(number));
    bool => |flag| Self::Int(Some(flag.into()));
    u32 => |number| Self::Int(Some(number.into()));
    usize => |number| Self::Int(number.try_into().ok());
    Timestamp => |time| Self::Int(Some(time.as_microsecond()));
    Option<Timestamp> => |time| Self::Int(time.map(|time| time.as_microsecond()));
    &'a str => |text| Self::Text(Some(text));
    &'a String => |text| Self::Text(Some(text));
    Option<&'a str> => |text| Self::Text(text);
}

impl ToSql for Param<'_> {
    fn to_sql(&self, slot: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Self::Int(number) => number.to_sql(slot),
            Self::Text(text) => text.to_sql(slot),
        }
    }
}

pub(super) fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    let remedy = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => "End the other program that is writing to it",
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => "Restore it from a backup",
        _ => "Check that the disk has room and that this user may write the folder",
    };
    Error::Storage(format!("{}: {error}. {remedy}", path.display()))
}
