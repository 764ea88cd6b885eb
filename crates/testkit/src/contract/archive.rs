use duebridge_engine::store::Archive;

/// No layer on the way may take it for its own to unpack.
const EMPTY_GZIP: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0];

/// All that holds for every archive.
pub fn check_archive(archive: &dyn Archive) {
    a_blob_is_stored_replaced_and_deleted(archive);
    names_list_in_byte_order(archive);
    a_blob_is_never_seen_in_part(archive);
}

fn a_blob_is_stored_replaced_and_deleted(archive: &dyn Archive) {
    let name = "outbox/target/0001.bin";
    assert_eq!(archive.get(name).unwrap(), None);
    assert!(archive.list("outbox/", None, 9).unwrap().is_empty());
    let mut large = vec![0; 3 << 20];
    fastrand::Rng::with_seed(7).fill(&mut large);
    // A disk is written in blocks, and from addresses that are multiples of their size.
    for bytes in [&large[..], &large[1..100_000], &large[7..7 + (1 << 17)], EMPTY_GZIP, b"", b"short"] {
        archive.put(name, bytes).unwrap();
        assert!(archive.get(name).unwrap().as_deref() == Some(bytes));
        assert_eq!(archive.list("outbox/", None, 9).unwrap(), [name]);
    }
    assert_eq!(archive.get("outbox/target").unwrap(), None, "a prefix is no blob");
    for _ in 0..2 {
        archive.delete(name).unwrap();
        assert_eq!(archive.get(name).unwrap(), None);
        assert!(archive.list("outbox/", None, 9).unwrap().is_empty());
    }
}

fn names_list_in_byte_order(archive: &dyn Archive) {
    let sorted =
        ["raw/B", "raw/a-1/x", "raw/a.zst", "raw/a/1", "raw/a/10/x", "raw/a/2", "raw/a0", "raw/a_b/x"];
    for name in sorted.iter().rev().chain(&["raw0/x", "raw-/x"]) {
        archive.put(name, b"page").unwrap();
    }
    assert_eq!(archive.list("raw/", None, usize::MAX).unwrap(), sorted);
    for (index, after) in sorted.iter().enumerate() {
        assert_eq!(
            archive.list("raw/", Some(after), 2).unwrap(),
            sorted[index + 1..sorted.len().min(index + 3)]
        );
    }
    assert_eq!(archive.list("raw/a/", Some("raw/B"), 9).unwrap(), sorted[3..6]);
    assert_eq!(archive.list("raw/", Some("raw/a/"), 1).unwrap(), ["raw/a/1"]);
    assert!(archive.list("raw/a/", Some("raw/b"), 9).unwrap().is_empty());
    assert!(archive.list("raw/a0/", None, 9).unwrap().is_empty());
    assert!(archive.list("raw/", None, 0).unwrap().is_empty());
}

fn a_blob_is_never_seen_in_part(archive: &dyn Archive) {
    const SIZE: usize = 100_000;
    std::thread::scope(|scope| {
        for writer in 0..3 {
            scope.spawn(move || {
                for _ in 0..4 {
                    archive.put("outbox/shared", &vec![writer; SIZE]).unwrap();
                    let seen = archive.get("outbox/shared").unwrap().unwrap();
                    assert!(seen == vec![seen[0]; SIZE]);
                    assert_eq!(archive.list("outbox/", None, 9).unwrap(), ["outbox/shared"]);
                }
            });
        }
    });
}
