//! Times and sizes that the hub must not take.

use duebridge_engine::store::WriteBatch;
use duebridge_model::{Item, Version};
use serde_json::json;

use crate::idocs::debmas;
use crate::world::*;

#[test]
fn a_time_far_in_the_future_is_set_aside() {
    let world = World::new();
    let load =
        world.load("customer,name,deleted,changed_at\n1,Typo,,2962-03-31 12:00\n2,,X,2962-03-31 12:00\n");
    assert_eq!(load["set_aside"], 2);
    assert!(load["errors"][0]["reason"].as_str().unwrap().contains("in the future"));
    assert_eq!(world.ok("POST", IDOCS, debmas(1, "20990101120000", "<KUNNR>1</KUNNR>"))["set_aside"], 1);
    world.load(json!([customer(1, "One"), customer(2, "Two")]));
    assert_eq!(world.settle()["stored"], 2);
}

#[test]
fn a_customer_that_a_future_time_has_frozen_takes_updates_again() {
    let mut world = World::new();
    world.load(customer(1, "One"));
    world.settle();
    world.stop();
    // This is what 0.1.0 left of a customer who had a row from 2062, and was then deleted.
    let store = duebridge_storage::open(&world.path().join("data"), None, "hub").unwrap().store;
    let mut changes = WriteBatch::default();
    let frozen = Item::tombstone(Version { time: 2_903_299_200_000_000 * 10, load: 1, ..Version::default() });
    changes.then("items/customers/customer").put_with("2", |out| frozen.encode(out));
    changes.then("hub/customers/counters").delete("thawed");
    store.write(None, &changes).unwrap();
    drop(store);

    let world = world.started();
    assert_eq!(world.get("/items/customer/2")["deleted"], true);
    world.load(customer(2, "Two"));
    world.settle();
    assert_eq!(world.debtor(2)["name"], "Two");
}

#[test]
fn an_item_stops_growing_at_its_limit_and_the_others_go_on() {
    let model = r#"
        raw.note.fields = { id = "text", number = "text", text = "text" }
        items.book = { key = ["key"], from.note = { key = ["id"], collect.notes = { key = ["number"], copy = true } } }
        rows.books = { from = "book", id = "key", fields.notes = "size(notes)" }
    "#;
    let world = World::with(|world| world.use_model(model, &["books"]));
    let long = "x".repeat(900_000);
    for load in 0..2 {
        let notes: String = (0..12).map(|number| format!("big,{load}-{number},{long}\n")).collect();
        world.ok(
            "POST",
            "/api/data-feeds/erp/items/note",
            format!("id,number,text\n{notes}small,{load},x\n"),
        );
        world.settle();
    }
    let notes = |id| world.loader.lock().loader.row("books", id).unwrap()["notes"].clone();
    assert_eq!([notes("big"), notes("small")], [12, 2]);
    assert_eq!(world.list("/set-aside", "text"), json!(["book big"]));
}

#[test]
fn items_and_pages_are_bounded_by_their_bytes_as_json() {
    let world = World::new();
    let row = |key: u8, length| format!("{key},a{}a\n", "\u{1}".repeat(length));
    let load = world.load(format!(
        "customer,city\n{}{}{}3,Ulm\n",
        row(9, 3_600_000),
        row(1, 750_000),
        row(2, 750_000)
    ));
    assert!(load["errors"][0]["reason"].as_str().unwrap().contains("20 MiB"), "{load}");
    world.compose_all();
    let page = world.get("/items/customer");
    assert_eq!(page["items"].as_array().unwrap().len(), 2);
    let rest = world.get(&format!("/items/customer?cursor={}", page["next"].as_str().unwrap()));
    assert_eq!(json!([rest["items"][0]["key"], rest["next"]]), json!(["3", null]));
}
