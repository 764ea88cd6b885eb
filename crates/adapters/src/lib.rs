//! SQLite, PostgreSQL, files and SFTP behind the engine's ports.

pub mod postgres;
