mod archives;
mod csv;
mod openssh;
mod postgres_pool;
mod postgres_store;
mod proxy;
mod sftp;
mod sqlite;

use duebridge_ports::{Changes, Lease, Store, StoreError};

const HOUR: std::time::Duration = std::time::Duration::from_secs(3600);

fn put(store: &dyn Store, key: &str, value: &[u8]) -> Result<(), StoreError> {
    let mut changes = Changes::default();
    changes.then("items").put(key, value);
    store.write(None, &changes)
}

fn lease(holder: &str) -> Lease {
    Lease { name: "run".into(), holder: holder.into() }
}

fn names_in(folder: &std::path::Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
