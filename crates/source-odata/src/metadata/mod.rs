//! What a service says about itself in `$metadata`.

mod edmx;
mod problems;
mod schema;
mod service;

pub(crate) use self::edmx::MetadataError;
pub use self::problems::Problem;
pub use self::schema::{EntitySet, EntityType, Navigation, Property};
pub use self::service::Metadata;
