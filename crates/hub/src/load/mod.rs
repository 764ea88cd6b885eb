//! One request's raw items: stamped with their versions, mapped to updates, and queued whole or not at all.

mod body;
mod builder;
mod duplicates;
mod entry;
mod idempotency;
mod ingest;
mod mapping;
mod reread;

pub(crate) use body::Request;
pub(crate) use builder::{LoadBuilder, TEXT_WITHHELD, Taken};
pub(crate) use duplicates::SeenIdocs;
pub(crate) use entry::{Load, Source};
pub(crate) use idempotency::forget_key;
pub(crate) use ingest::Ingest;
pub(crate) use mapping::{Mapping, Ownership};
pub(crate) use reread::Reread;
