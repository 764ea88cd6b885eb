//! PostgreSQL: connections, and the store on top of them.
//!
//! Every call blocks, and panics on an async runtime's worker thread. Use `spawn_blocking` there.

mod address;
mod blocks;
mod format_1;
mod namespace;
mod pool;
mod schema;
mod store;
mod tls;

pub use pool::{Connection, Pool};
pub use store::PostgresStore;
