use duebridge_collector::Flags;
use duebridge_engine::store::Store;
use duebridge_sandbox::{Effect, Fault};
use serde_json::{Value, json};

use super::about;
use crate::world::World;

fn of_row(command: &str, id: impl ToString) -> Value {
    json!({"command": command, "object": "open_items", "id": id.to_string()})
}

fn each(list: &Value, pointer: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn each_version_is_listed_once_with_its_run_its_answer_and_its_page() {
    let (world, _, item) = World::with_invoice();
    let first = world.run();
    world.sap(|sap| sap.pay(item, "30")).unwrap();
    world.fault(Fault::loader(Effect::RejectRow(item.to_string())).on("open_items"));
    (0..2).for_each(|_| drop(world.run()));
    world.mend();
    world.run();
    world.run_with(Flags { reconcile: true, ..Flags::default() });

    let history = world.ask(of_row("history", item));
    assert_eq!(each(&history, "/outcome"), json!(["stored", "rejected", "rejected", "stored"]));
    assert_eq!(each(&history, "/row/open_amount"), json!(["100.00", "70.00", "100.00", "70.00"]));
    assert_eq!(history[2]["row"]["dunning_block_reasons"], json!(["stale"]));
    assert_eq!((&history[0]["run_id"], &history[1]["code"]), (&json!(first.0[0].run_id), &json!("scripted")));
    assert!(
        history[0]["pages"][0].as_str().unwrap().contains(&first.0[0].run_id)
            && history[0]["sent_at"].is_string()
    );
    assert!(world.text(of_row("history", item)).1.contains("open_amount: 100.00 -> 70.00"));
}

#[test]
fn rows_are_found_by_debtor_by_reference_and_by_an_id_with_zeros() {
    let (mut world, account, item) = World::with_invoice();
    let other = world.sap(|sap| sap.add_debtor("Hallenbad", "1000"));
    world.sap(|sap| sap.invoice(other, "7").and_then(|_| sap.pay(item, "30"))).unwrap();
    world.extend_variant("rows.open_items.fields.\"Invoice \\\"No.\\\"\" = 'number'");
    world.run();
    let row = world.row("open_items", item);
    assert_eq!(row["Invoice \"No.\""], item.document.to_string());
    let padded = item.to_string().split('-').map(|part| format!("000{part}")).collect::<Vec<_>>().join("-");
    assert_eq!(world.ask(of_row("status", &padded))["id"], item.to_string());
    assert_eq!(each(&world.ask(of_row("history", &padded)), "/id"), json!([item.to_string()]));
    for command in ["status", "history"] {
        let theirs = world.ask(about(command, format!("00{}", account.partner)));
        assert_eq!(
            each(&theirs, "/object"),
            json!(["debtors", "contract_accounts", "open_items", "payments"])
        );
        let reference = row["reference"].as_str().unwrap().to_lowercase();
        assert_eq!(
            each(&world.ask(json!({"command": command, "reference": reference})), "/id"),
            json!([item.to_string()])
        );
    }
}

#[test]
fn an_erasure_and_the_end_of_the_retention_take_versions_out() {
    let (mut world, account, item) = World::with_invoice();
    let store = world.watched();
    let other = world.sap(|sap| sap.add_debtor("Hallenbad", "1000"));
    world.sap(|sap| sap.invoice(other, "7").and_then(|_| sap.pay(item, "30"))).unwrap();
    world.run();
    world.ask(about("erase", account.partner));
    let count = |world: &World, partner| world.ask(about("history", partner)).as_array().unwrap().len();
    assert_eq!([count(&world, account.partner), count(&world, other.partner)], [0, 3]);
    let journal = || store.spaces().into_iter().filter(|space| space.starts_with("journal"));
    let records = journal().flat_map(|space| store.scan(&space, "", None, 99).unwrap());
    let unpacked =
        records.flat_map(|(_, packed)| zstd::decode_all(&packed[..]).unwrap()).collect::<Vec<u8>>();
    let text = String::from_utf8_lossy(&unpacked);
    assert!(
        text.contains("Hallenbad")
            && !text.contains("Stadtbad")
            && !text.contains(&account.partner.to_string())
    );

    world.config.journal_days = 10;
    world.pass_days(9);
    world.run();
    assert_eq!(count(&world, other.partner), 3);
    world.pass_days(2);
    world.run();
    assert_eq!(journal().count(), 0);
}
