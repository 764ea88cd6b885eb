//! Delivery of CSV files over SFTP.

mod account;
mod connect;
mod connection;
mod error;
mod format;
mod host_key;
mod target;

pub use format::CsvFormat;
pub(crate) use target::SftpTarget;
