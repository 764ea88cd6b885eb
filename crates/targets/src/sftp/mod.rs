//! Delivery of CSV files over SFTP.

mod account;
mod connect;
mod connection;
mod error;
mod folder;
mod format;
mod host_key;
mod status;
mod target;

pub use format::CsvFormat;
pub(crate) use target::SftpTarget;
