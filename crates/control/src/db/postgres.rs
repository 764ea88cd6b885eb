use duebridge_storage::postgres::Pool;
use postgres::Client;
use postgres::types::{ToSql, Type};

use super::{Cell, Dialect, Param, Row, Sql};
use crate::error::{Error, Result};

/// The time-outs keep one frozen server from holding a data handler's row against all others.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '30s'; \
                     SET LOCAL idle_in_transaction_session_timeout = '60s'";

pub(crate) struct Postgres(Pool);

struct Session<'a> {
    client: &'a mut Client,
    pool: &'a Pool,
}

fn storage(error: impl ToString) -> Error {
    Error::Storage(error.to_string())
}

impl Postgres {
    pub(super) fn connect(url: &str) -> Result<Self> {
        Pool::connect(url, 10).map(Self).map_err(storage)
    }

    pub(super) fn read<T>(&self, work: impl FnOnce(&mut dyn Sql) -> Result<T>) -> Result<T> {
        let mut client = self.0.get().map_err(storage)?;
        work(&mut Session { client: &mut client, pool: &self.0 })
    }

    pub(super) fn write<T>(&self, work: impl FnOnce(&mut dyn Sql) -> Result<T>) -> Result<T> {
        let mut client = self.0.get().map_err(storage)?;
        let run =
            |client: &mut Client, sql| client.batch_execute(sql).map_err(|e| storage(self.0.explain(&e)));
        let result =
            run(&mut client, BEGIN).and_then(|()| work(&mut Session { client: &mut client, pool: &self.0 }));
        let ended = run(&mut client, if result.is_ok() { "COMMIT" } else { "ROLLBACK" });
        result.and_then(|value| ended.map(|()| value))
    }
}

impl Sql for Session<'_> {
    fn query(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Vec<Row>> {
        let typed = params.iter().map(|param| -> (&(dyn ToSql + Sync), Type) {
            match param {
                Param::Int(number) => (number, Type::INT8),
                Param::Text(text) => (text, Type::TEXT),
            }
        });
        let cell = |row: &postgres::Row, index: usize| match *row.columns()[index].type_() {
            Type::INT8 => row.try_get(index).map(|number: Option<i64>| number.map_or(Cell::Null, Cell::Int)),
            Type::TEXT => row.try_get(index).map(|text: Option<String>| text.map_or(Cell::Null, Cell::Text)),
            _ => Ok(Cell::Null),
        };
        let read =
            |row: &postgres::Row| (0..row.len()).map(|i| cell(row, i)).collect::<Result<_, _>>().map(Row);
        let rows = self.client.query_typed(sql, &typed.collect::<Vec<_>>());
        rows.and_then(|rows| rows.iter().map(read).collect())
            .map_err(|error| storage(self.pool.explain(&error)))
    }

    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }
}
