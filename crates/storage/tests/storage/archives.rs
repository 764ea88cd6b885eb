use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::SystemTime;

use duebridge_engine::store::{Archive, MemoryStore};
use duebridge_storage::{FileArchive, StoreArchive};
use duebridge_testkit::contract::check_archive;

use crate::{HOUR, lease, names_in};

#[test]
fn files_keep_the_contract() {
    check_archive(&FileArchive::new(&tempfile::tempdir().unwrap().path().join("new")));
}

#[test]
fn an_archive_in_a_store_keeps_the_contract() {
    check_archive(&StoreArchive::new(Arc::new(MemoryStore::new().non_atomic())));
}

#[test]
fn no_name_leads_out_of_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    let outside = folder.path().join("outside");
    std::fs::write(&outside, "kept").unwrap();
    let archive = FileArchive::new(&folder.path().join("data"));
    for name in ["../outside", "raw/../../outside", outside.to_str().unwrap(), "raw//x", ""] {
        assert!(
            archive.put(name, b"x").is_err() && archive.get(name).is_err() && archive.delete(name).is_err()
        );
    }
    assert!(archive.list("../", None, 9).is_err());
    assert_eq!(std::fs::read(outside).unwrap(), b"kept");
}

#[test]
fn emptied_folders_and_abandoned_files_go() {
    let folder = tempfile::tempdir().unwrap();
    let raw = folder.path().join("raw");
    std::fs::create_dir(&raw).unwrap();
    File::create(raw.join(".unfinished-old")).unwrap().set_modified(SystemTime::now() - 2 * HOUR).unwrap();
    File::create(raw.join(".unfinished-young")).unwrap();
    let archive = FileArchive::new(folder.path());
    archive.put("raw/day/run/page", b"x").unwrap();
    archive.delete("raw/day/run/page").unwrap();
    assert_eq!(names_in(&raw), [".unfinished-young"]);
}

#[test]
fn only_the_owner_can_read_the_data_folder() {
    let parent = tempfile::tempdir().unwrap();
    let data = parent.path().join("data");
    let storage = duebridge_storage::open(&data, None, "").unwrap();
    storage.raw.put("raw/page", b"x").unwrap();
    storage.store.acquire(&lease("a"), HOUR).unwrap();
    for name in ["", "raw", "raw/page", "locks", "state.sqlite", "state.sqlite-wal"] {
        assert_eq!(data.join(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
}

#[test]
fn a_file_in_place_of_the_data_folder_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let message = duebridge_storage::open(file.path(), None, "").err().unwrap().to_string();
    assert!(message.contains("A file stands where a folder should be"), "{message}");
}
