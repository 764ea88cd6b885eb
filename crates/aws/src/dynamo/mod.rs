//! The store on one DynamoDB table with the text keys `pk` and `sk`. Its records are packed into blocks of a kilobyte.
//!
//! | `pk` | `sk` | Holds |
//! |---|---|---|
//! | `format` | `format` | See [`format`] |
//! | `b<shard>:<space>` | `k` and the block's last key, or `z` | A block. See [`blocks`]. |
//! | `v<n>:<space>` | the key | A value that is too large for a block. See [`values`]. |
//! | `chunk<n>:<id>`, `loose` | the id | See [`chunks`] |
//! | `lease`, `fence<lane>` | the lease's name | See [`lease`] |
//! | `r<shard>:<space>` | the key | A record of 0.1.0, until it is migrated. See [`format_1`]. |

mod blocks;
mod chunks;
mod format;
mod format_1;
mod lanes;
mod lease;
mod table;
mod values;

use std::sync::Arc;

use duebridge_engine::store::StoreError;
use duebridge_storage::packed::{PackedStore, Unpacked};

use self::blocks::Blocks;
use self::format_1::Format1;
use self::table::Table;
use crate::Aws;

/// The store on DynamoDB. A write is not atomic: it lands in transactions of up to 99 blocks.
pub(crate) type DynamoStore = PackedStore<Blocks>;

/// Opens the table. One partition takes about 500 blocks a second, so each space is spread over `shards` of them;
/// a table keeps the number that it was first opened with.
pub(crate) fn open(aws: Aws, table: &str, shards: u8) -> Result<DynamoStore, StoreError> {
    let table = Arc::new(Table::new(aws, table));
    let format = format::bring_up_to_date(&table, shards)?;
    let old = format
        .format_1_shards
        .map(|shards| Box::new(Format1 { table: table.clone(), shards }) as Box<dyn Unpacked>);
    Ok(PackedStore::new(Blocks { table, shards: format.shards }, old))
}
