//! The table of format 1, which has a row for each record. Its key is the namespace, the space and the record's key.

use std::sync::Arc;

use duebridge_engine::store::{Record, StoreError};
use postgres::Row;
use postgres::types::Type;

use super::namespace::Namespace;
use super::schema::FORMAT_1_TABLE;
use crate::key_range;
use crate::packed::Unpacked;

const ROWS_PER_DELETE: usize = 20_000;

pub(super) struct Format1 {
    pub namespace: Arc<Namespace>,
    /// Whether the table has made way for that of format 2.
    pub is_renamed: bool,
}

impl Format1 {
    fn table(&self) -> &str {
        if self.is_renamed { FORMAT_1_TABLE } else { "duebridge_records" }
    }

    fn key(&self, space: &str, key: &[u8]) -> Vec<u8> {
        self.namespace.key(&[space.as_bytes(), key])
    }

    fn text(&self, bytes: &[u8]) -> Result<String, StoreError> {
        str::from_utf8(bytes).map(str::to_owned).map_err(|_| self.namespace.damaged())
    }

    fn record(&self, row: &Row, start: usize) -> Result<Record, StoreError> {
        Ok((self.text(self.namespace.key_of(row, start)?)?, self.namespace.column(row, 1)?))
    }

    fn between(&self, from: &[u8], until: &[u8], limit: usize) -> Result<Vec<Row>, StoreError> {
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        self.namespace.read(
            &format!(
                "SELECT key, value FROM {} WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3",
                self.table()
            ),
            &[(&from, Type::BYTEA), (&until, Type::BYTEA), (&limit, Type::INT8)],
        )
    }
}

impl Unpacked for Format1 {
    fn get_many(
        &self,
        space: &str,
        keys: &[&str],
        found: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<(), StoreError> {
        let wanted: Vec<_> = keys.iter().map(|key| self.key(space, key.as_bytes())).collect();
        let statement = format!(
            "SELECT place, value FROM unnest($1) WITH ORDINALITY AS wanted (key, place) JOIN {} USING (key)",
            self.table()
        );
        for row in self.namespace.read(&statement, &[(&wanted, Type::BYTEA_ARRAY)])? {
            found(self.namespace.column::<i64>(&row, 0)? as usize - 1, self.namespace.column(&row, 1)?);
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
        let ((from, until), start) = (key_range(prefix, after), self.key(space, b"").len());
        let rows = self.between(&self.key(space, &from), &self.key(space, &until), limit)?;
        rows.iter().map(|row| self.record(row, start)).collect()
    }

    /// Gives one space at a time, and the position is that space.
    fn spaces(&self, position: Option<&str>) -> Result<(Vec<String>, Option<String>), StoreError> {
        let from = self.key(position.unwrap_or_default(), &[0xff]);
        let Some(row) = self.between(&from, &self.namespace.key(&[&[0xff]]), 1)?.pop() else {
            return Ok((Vec::new(), None));
        };
        let rest = self.namespace.key_of(&row, self.namespace.key(&[b""]).len())?;
        let space = self.text(rest.split(|byte| *byte == 0).next().unwrap_or_default())?;
        Ok((vec![space.clone()], Some(space)))
    }

    fn delete_some(&self, space: &str) -> Result<bool, StoreError> {
        let statement = format!(
            "WITH gone AS (
                DELETE FROM {FORMAT_1_TABLE} WHERE key = ANY (ARRAY (
                    SELECT key FROM {FORMAT_1_TABLE} WHERE key >= $1 AND key < $2 ORDER BY key LIMIT {ROWS_PER_DELETE}
                )) RETURNING 1
            ) SELECT FROM gone LIMIT 1"
        );
        let (from, until) = (self.key(space, b""), self.key(space, &[0xff]));
        Ok(!self.namespace.change(&statement, &[(&from, Type::BYTEA), (&until, Type::BYTEA)])?)
    }

    fn has_blocks(&self) -> bool {
        self.is_renamed
    }
}
