use std::collections::BTreeSet;

use duebridge_source_odata::{ErrorKind, Paging};

use crate::rig::assert_says;
use crate::service::{MODES, Service, Table, document, items, table};

#[test]
fn a_small_read_without_a_count_costs_three_requests_and_an_empty_one_one() {
    for (sizes, requests) in [(vec![2, 3, 1], 3), (vec![3], 3), (vec![], 1)] {
        let rows = table(sizes);
        let rig = Service { rows: rows.clone(), ..Service::default() }.rig(5000);
        assert_eq!(rig.pages(&items(Paging::Key, 1), None).unwrap(), [rows]);
        assert_eq!(rig.seen().len(), requests);
    }
}

#[test]
fn a_long_read_costs_about_one_request_a_page_also_under_a_cap_without_links() {
    let rows = table([3; 100]);
    let rig = Service { rows: rows.clone(), cap: Some(31), ..Service::default() }.rig(5000);
    assert_eq!(rig.read(&items(Paging::Key, 1)).unwrap(), rows);
    assert_eq!(rig.seen().len(), 13);
}

#[test]
fn a_payment_between_two_pages_does_not_count_twice() {
    let paid = [&document(1, 1, "70")[..], &document(1, 2, "30")[1..]].concat();
    for paging in MODES {
        let rows = [document(0, 2, "5"), document(1, 1, "100"), document(2, 1, "5")].concat();
        let after = [document(0, 2, "5"), paid.clone(), document(2, 1, "5")].concat();
        let changed = after.clone();
        let rig = Service { rows, cap: Some(3), links: true, ..Service::default() }.changing(
            3,
            move |request, rows| {
                if request == 1 {
                    rows.clone_from(&changed);
                }
            },
        );
        assert_eq!(rig.read(&items(paging, 1)).unwrap(), after, "{paging:?}");
    }
}

#[test]
fn a_group_that_never_holds_still_is_an_error_after_a_few_readings() {
    let service = Service { rows: table([7]), ..Service::default() };
    let rig = service.changing(3, |request, rows| *rows = document(0, 7, &request.to_string()));
    assert_says(rig.read(&items(Paging::Key, 1)).unwrap_err(), &["changed during each", "sap.page_size"]);
    assert!(rig.seen().len() < 30);
}

#[test]
fn scattered_groups_fail_paging_by_key_and_are_otherwise_read_by_their_keys() {
    let mut rows = table([2, 2]);
    rows.swap(1, 2);
    let read = |paging| {
        Service { rows: rows.clone(), ignores: &["$orderby"], ..Service::default() }
            .rig(10)
            .read(&items(paging, 1))
    };
    assert_eq!(read(Paging::Key).unwrap_err().kind(), ErrorKind::Paging);
    assert_eq!(read(Paging::Skip).unwrap(), table([2, 2]));
}

#[test]
fn a_service_that_refuses_to_sort_gives_whole_groups_wherever_their_rows_lie() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let sorted = table((0..10).map(|_| random.usize(1..5)));
        let (mut rows, scattered) = (sorted.clone(), random.bool());
        if scattered {
            random.shuffle(&mut rows);
        }
        let (paging, size) = (MODES[random.usize(1..3)], random.usize(1..30));
        let service =
            Service { rows, cap: Some(size), links: true, refuses: &["$orderby"], ..Service::default() };
        let pages = service.rig(size).pages(&items(paging, 1), None).unwrap();
        let mut groups: Vec<_> =
            pages.iter().flat_map(|page| page.chunk_by(|a, b| a[0] == b[0])).map(Vec::from).collect();
        groups.iter_mut().for_each(|group| group.sort());
        groups.sort();
        if scattered {
            groups.dedup();
        }
        assert_eq!(groups.concat(), sorted, "seed {seed}");
    }
}

#[test]
fn any_page_size_and_cap_gives_every_group_whole_on_one_page() {
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rows = table((0..random.usize(..12)).map(|_| random.usize(1..9)));
        let (cap, links) = (random.bool().then(|| random.usize(1..12)), random.bool());
        let source = items(MODES[random.usize(..3)], 1);
        let rig = Service { rows: rows.clone(), cap, links, ..Service::default() }.rig(random.usize(1..12));
        let pages = rig.pages(&source, None).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(pages.concat(), rows, "seed {seed}");
        let documents = pages.iter().map(|page| page.chunk_by(|a, b| a[0] == b[0]).count()).sum::<usize>();
        assert_eq!(documents, rows.chunk_by(|a, b| a[0] == b[0]).count(), "seed {seed}");
    }
}

#[test]
fn while_documents_change_each_is_read_once_as_it_stood_at_one_moment() {
    // Each row says how many rows its document had when it was written, and by which change.
    let version = |number, size: usize, change: usize| document(number, size, &format!("{size}/{change}"));
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rows: Table = (0..10).flat_map(|number| version(number, random.usize(1..7), 0)).collect();
        let (paging, page_size) = (MODES[random.usize(..3)], random.usize(2..14));
        let service = Service { rows, cap: Some(page_size), links: true, ..Service::default() };
        let rig = service.changing(page_size, move |request, rows| {
            if random.usize(..3) == 0 {
                let changed = version(random.usize(..10), random.usize(1..7), request);
                rows.retain(|row| row[0] != changed[0][0]);
                rows.extend(changed);
            }
        });
        let pages = rig.pages(&items(paging, 1), None).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let mut read = BTreeSet::new();
        for group in pages.iter().flat_map(|page| page.chunk_by(|a, b| a[0] == b[0])) {
            let (size, change) = group[0][2].split_once('/').unwrap();
            let number = group[0][0].parse().unwrap();
            assert_eq!(group, version(number, size.parse().unwrap(), change.parse().unwrap()), "seed {seed}");
            assert!(read.insert(number), "seed {seed}: {number} twice");
        }
        assert!(read.len() == 10 || paging != Paging::Key, "seed {seed}: {read:?}");
    }
}
