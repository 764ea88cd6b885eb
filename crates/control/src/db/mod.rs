//! One dialect of SQL over SQLite and PostgreSQL.

mod postgres;
mod schema;
mod sqlite;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

pub(crate) const SQLITE_FILE: &str = "control.sqlite";

pub(crate) enum Database {
    Sqlite(Box<sqlite::Sqlite>),
    Postgres(Box<postgres::Postgres>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

pub(crate) trait Sql {
    /// Parameters are `$1`, `$2` and so on.
    fn query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>>;

    fn dialect(&self) -> Dialect;

    fn one(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Option<Row>> {
        Ok(self.query(sql, params)?.into_iter().next())
    }

    /// Keeps other writers from the selected row until the commit. SQLite has one writer anyway.
    fn lock_one(&mut self, select: &str, params: &[Param<'_>]) -> Result<Option<Row>> {
        match self.dialect() {
            Dialect::Sqlite => self.one(select, params),
            Dialect::Postgres => self.one(&format!("{select} FOR UPDATE"), params),
        }
    }
}

impl Database {
    pub(crate) fn open(data: &Path, url: Option<&str>) -> Result<Self> {
        let database = match url {
            Some(url) => Self::Postgres(Box::new(postgres::Postgres::connect(url)?)),
            None => Self::Sqlite(Box::new(sqlite::Sqlite::open(data)?)),
        };
        database.write(schema::migrate)?;
        Ok(database)
    }

    /// Each statement sees what was committed when it started.
    pub(crate) fn read<T>(&self, work: impl FnOnce(&mut dyn Sql) -> Result<T>) -> Result<T> {
        match self {
            Self::Sqlite(sqlite) => sqlite.read(work),
            Self::Postgres(postgres) => postgres.read(work),
        }
    }

    /// All or nothing, and on disk before it returns `Ok`.
    pub(crate) fn write<T>(&self, work: impl FnOnce(&mut dyn Sql) -> Result<T>) -> Result<T> {
        // A panic must not leave a transaction open on a connection that others go on to use.
        let work = |sql: &mut dyn Sql| {
            catch_unwind(AssertUnwindSafe(|| work(sql)))
                .unwrap_or_else(|_| Err(Error::Storage("a write panicked and was undone".into())))
        };
        match self {
            Self::Sqlite(sqlite) => sqlite.write(work),
            Self::Postgres(postgres) => postgres.write(work),
        }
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

pub(crate) enum Cell {
    Null,
    Int(i64),
    Text(String),
}

pub(crate) struct Row(Vec<Cell>);

impl Row {
    pub(crate) fn int(&self, index: usize) -> i64 {
        if let Some(Cell::Int(number)) = self.0.get(index) { *number } else { 0 }
    }

    pub(crate) fn optional_text(&self, index: usize) -> Option<&str> {
        if let Some(Cell::Text(text)) = self.0.get(index) { Some(text) } else { None }
    }

    pub(crate) fn text(&self, index: usize) -> &str {
        self.optional_text(index).unwrap_or_default()
    }

    pub(crate) fn optional_time(&self, index: usize) -> Option<Timestamp> {
        if let Some(Cell::Int(micros)) = self.0.get(index) {
            Timestamp::from_microsecond(*micros).ok()
        } else {
            None
        }
    }

    pub(crate) fn time(&self, index: usize) -> Timestamp {
        self.optional_time(index).unwrap_or_default()
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, index: usize) -> Result<T> {
        Ok(serde_json::from_str(self.text(index))?)
    }
}
