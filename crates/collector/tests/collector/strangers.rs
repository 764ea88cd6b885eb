//! Partners who are no debtors, and erased debtors, stay out of the state and the archive.

use std::io::Read;

use duebridge_engine::store::{Archive, MemoryStore, Store};

use crate::operator::about;
use crate::world::World;

/// Whether the state holds the text, and whether the archive does.
fn traces(world: &World, store: &MemoryStore, text: &str) -> [bool; 2] {
    let has = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(text);
    let mut records =
        store.spaces().into_iter().flat_map(|space| store.scan(&space, "", None, 1 << 20).unwrap());
    let page = |name: String| {
        let mut body = Vec::new();
        zstd::Decoder::new(&world.raw.get(&name).unwrap().unwrap()[..])
            .unwrap()
            .read_to_end(&mut body)
            .unwrap();
        body
    };
    let mut pages = world.raw.list("raw/", None, 1 << 20).unwrap().into_iter().map(page);
    [records.any(|(_, value)| has(&value)), pages.any(|body| has(&body))]
}

#[test]
fn a_partner_is_kept_only_from_the_day_they_get_an_account() {
    let (mut world, _, _) = World::with_invoice();
    let store = world.watched();
    world.config.reconcile_every_days = 0;
    let clerk = world.sap(|sap| sap.add_partner("Pförtner"));
    world.pass_days(20);
    world.run();
    assert_eq!(traces(&world, &store, "Pförtner"), [false, false]);
    let item = world.sap(|sap| sap.add_account(clerk, "1000").and_then(|it| sap.invoice(it, "5"))).unwrap();
    world.run();
    assert_eq!(world.reasons(item), "");
    world.assert_in_step();
}

#[test]
fn what_an_earlier_variant_kept_of_strangers_is_removed() {
    let (mut world, _, _) = World::with_invoice();
    let store = world.watched();
    world.sap(|sap| sap.add_partner("Pförtner"));
    world.extend_variant("raw.partner.only_with = false");
    world.run();
    assert_eq!(traces(&world, &store, "Pförtner"), [true, true]);
    world.extend_variant("");
    world.run();
    assert_eq!(traces(&world, &store, "Pförtner"), [false, false]);
    assert_eq!(traces(&world, &store, "Stadtbad"), [true, true]);
}

#[test]
fn an_erased_debtor_leaves_the_archive_and_does_not_come_back() {
    let (mut world, account, _) = World::with_invoice();
    let store = world.watched();
    world.run();
    world.ask(about("erase", account.partner));
    world.pass_days(7);
    world.run();
    for text in ["Stadtbad", &account.account.to_string()] {
        assert_eq!(traces(&world, &store, text), [false, false], "{text}");
    }
}
