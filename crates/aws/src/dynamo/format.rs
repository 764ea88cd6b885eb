//! The item that says how the table is laid out.

use duebridge_engine::store::StoreError;

use super::table::{Attribute, Condition, Item, Operation, Step, Table};

const CURRENT: i64 = 2;
const VERSION: &str = "version";
const SHARDS: &str = "shards";
const FORMAT_1_SHARDS: &str = "format_1_shards";

pub(super) struct Format {
    pub shards: u8,
    /// Only in a table that 0.1.0 has written to.
    pub format_1_shards: Option<u8>,
}

/// Marks an empty table or one of format 1 as being of this format, and refuses a newer one.
pub(super) fn bring_up_to_date(table: &Table, shards: u8) -> Result<Format, StoreError> {
    let address = Item::at("format", "format");
    let current = (address.clone().with(VERSION, Attribute::number(CURRENT)))
        .with(SHARDS, Attribute::number(shards.max(1).into()));
    let newer = || {
        StoreError::Unreadable(format!(
            "the DynamoDB table `{}` was written by a newer Duebridge. Deploy that version again",
            table.name
        ))
    };
    let count = |item: &Item, name| u8::try_from(item.number(name)?).ok().filter(|count| *count > 0);
    loop {
        let (item, condition) = match table.get(&address)? {
            None => (current.clone(), Condition::Lacks("pk")),
            Some(found) => match (found.number(VERSION), count(&found, SHARDS).ok_or_else(newer)?) {
                (Some(CURRENT), shards) => {
                    return Ok(Format { shards, format_1_shards: count(&found, FORMAT_1_SHARDS) });
                }
                (Some(1), old) => (
                    current.clone().with(FORMAT_1_SHARDS, Attribute::number(old.into())),
                    Condition::Equals(VERSION, Attribute::number(1)),
                ),
                _ => return Err(newer()),
            },
        };
        table.transact(&[Step(Operation::Put(item), vec![condition])])?;
    }
}
