//! The three secrets. Their `Debug` output and their errors hold no value.

mod credentials;
mod error;
mod fields;
mod kinds;
mod origin;
mod redactor;
mod source;

pub use credentials::{Credentials, TokenError};
pub use error::SecretError;
pub use kinds::{LoaderSecret, Logon, SapSecret, TokenSecret};
pub use origin::Origin;
pub use redactor::{Redactor, basic_credentials};
pub use secrecy::{ExposeSecret, SecretString};
pub use source::{LocalSecrets, SecretSource};
