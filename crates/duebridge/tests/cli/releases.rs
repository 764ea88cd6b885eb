//! The folders under `tests/releases`, one for each release. The tests of `duebridge-aws` include this file.

use std::path::{Path, PathBuf};

pub fn all() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../duebridge/tests/releases");
    let releases: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

/// Where a test named `record_this_release` puts a file or a folder. What is above it exists.
pub fn to_record(name: &str) -> PathBuf {
    let release = std::env::var("DUEBRIDGE_TEST_RECORD_INTO").expect("run by `cargo xtask record`");
    let path = Path::new(&release).join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}
