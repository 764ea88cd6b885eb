//! Which servers' certificates are trusted, for HTTPS and PostgreSQL.

mod pinned;
mod verifier;

pub use verifier::{Verify, client_config, provider};
