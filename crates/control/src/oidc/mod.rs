//! Signing in by OpenID Connect, with a role from a claim.

mod admission;
mod error;
mod flow;
mod id_token;

pub use admission::Admission;
pub(crate) use admission::Person;
pub(crate) use error::SignInError;
pub(crate) use flow::Attempt;
pub use flow::{Oidc, OidcSettings};
