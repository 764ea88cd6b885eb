//! An OData V2 and V4 reader that knows nothing of FI-CA.

mod auth;
mod client;
mod connection;
mod error;
mod failure;
mod metadata;
mod pace;
mod paging;
mod query;
mod rows;
mod source;
mod values;

pub use client::Client;
pub use error::{Error, ErrorKind};
pub use metadata::{EntitySet, EntityType, Metadata, Navigation, Problem, Property};
pub use paging::{Cursor, Page};
pub use rows::{Cell, Nested, Row, Rows};
pub use source::{Field, Filter, Kind, Literal, Paging, Source, Version};
pub use values::{ValueError, read_date, read_decimal, read_time, read_timestamp};
