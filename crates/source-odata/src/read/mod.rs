//! OData services as a source of the engine: deltas, the fetch queue and reconciliation.

mod archive;
mod by_key;
mod changes;
mod check;
mod convert;
mod fetch;
mod foreign;
mod lookups;
mod optional;
mod phases;
mod provenance;
mod query;
mod queue;
mod reconcile;
mod replay;
mod reply;
mod sample;
mod screen;
mod seen;
mod source;
mod whole;

pub use archive::PageArchive;
pub use check::check_services;
pub use provenance::{last_day_of_debtor, pages_of_item, pages_of_loads};
pub use query::Selection;
pub use replay::ArchivedRun;
pub use screen::thin_archive;
pub use source::ODataSource;
pub use whole::gone_keyspace;
