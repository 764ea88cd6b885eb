//! One request's raw items: stamped with their versions, mapped to updates, and queued whole or not at all.

mod body;
mod builder;
mod duplicates;
mod entry;
mod idempotency;
mod ingest;
mod mapping;

pub(crate) use body::Request;
pub(crate) use entry::{Load, Source};
pub(crate) use idempotency::forget_key;
pub(crate) use ingest::Ingest;
pub(crate) use mapping::Mapping;
