use duebridge_collector::{Host, RunError};
use duebridge_sandbox::{Changes, Effect, Fault, OBJECTS};
use serde_json::{Value, json};

use super::{column, give};
use crate::world::World;

#[test]
fn a_preview_changes_nothing_and_foretells_what_the_run_then_does() {
    let mut world = World::seeded(3, 250);
    let store = world.watched();
    (world.config.sap.page_size, world.config.delivery.batch_size) = (90, 40);
    for day in 0..4 {
        if day == 2 {
            // What waits in the outbox is part of what would be sent.
            world.fault(Fault::loader(Effect::Status(503)).on("open_items"));
            world.fail();
            world.mend();
        }
        let (before, old) =
            (world.everything(&store), OBJECTS.map(|object| world.sandbox().loader.rows(object)));
        let preview = world.ask(json!({"command": "preview"}));
        assert_eq!(world.everything(&store), before);

        let (run, new) = (world.run(), OBJECTS.map(|object| world.sandbox().loader.rows(object)));
        assert_eq!(
            column(&preview, "stored"),
            run.0.iter().map(|manifest| manifest.stored).collect::<Vec<_>>()
        );
        for ((old, new), object) in old.iter().zip(&new).zip(preview["objects"].as_array().unwrap()) {
            let added = new.keys().filter(|id| !old.contains_key(*id)).count();
            let changed = new.iter().filter(|(id, row)| old.get(*id).is_some_and(|old| old != *row)).count();
            let deleted = old.keys().filter(|id| !new.contains_key(*id)).count();
            assert_eq!(
                json!([object["new"], object["changed"], object["deleted"]]),
                json!([added, changed, deleted])
            );
            for example in object["examples"].as_array().unwrap() {
                assert_eq!(example["after"], json!(new.get(example["id"].as_str().unwrap())));
            }
        }
        let lines = run["open_items"].reconciliation.iter().flatten();
        let totals = preview["totals"].as_array().unwrap().iter();
        assert_eq!(
            totals
                .map(|t| json!([t["company_code"], t["after"]["amount"], t["sap"]["amount"]]))
                .collect::<Vec<_>>(),
            lines
                .map(|l| json!([l.company_code, l.loader_amount.to_string(), l.sap_amount.to_string()]))
                .collect::<Vec<_>>()
        );
        world.advance(Changes::All);
    }
}

#[test]
fn a_preview_shows_a_changed_field_and_both_totals() {
    let (world, _, item) = World::with_invoice();
    world.run();
    world.sap(|sap| sap.pay(item, "30")).unwrap();
    let text = world.text(json!({"command": "preview"})).1;
    let words =
        [&format!("{item} (changed): open_amount \"100.00\" -> \"70.00\""), "100.00 (1)", "70.00 (1)"];
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

#[test]
fn a_company_code_that_sap_no_longer_shows_has_a_total_of_nothing() {
    let (world, ..) = World::with_invoice();
    world.run();
    world.sap(|sap| sap.hide_company_code("1000"));
    assert!(world.ask(json!({"command": "preview"}))["totals"][0]["sap"].is_null());
    let preview = world.ask(json!({"command": "preview", "flags": {"reconcile": true}}));
    assert_eq!(preview["totals"][0]["sap"], json!({"count": 0, "amount": "0.00"}));
    assert_eq!(column(&preview, "deleted"), [0, 0, 1, 0, 0]);
}

#[test]
fn an_archived_run_shows_what_a_new_mapping_would_change_without_sap() {
    let mut world = World::seeded(4, 200);
    world.config.sap.page_size = 50;
    let run = world.run();
    let request = json!({"command": "preview", "run": run["debtors"].run_id});
    let ask = |world: &World| {
        let host = Host { sap: None, loader: None, ..world.host() };
        give(&host, request.clone(), true).unwrap().1.parse::<Value>().unwrap()
    };
    let same = ask(&world);
    assert_eq!(column(&same, "stored"), [0; 5]);
    assert_eq!(column(&same, "received"), run.0.iter().map(|manifest| manifest.received).collect::<Vec<_>>());

    world.config.variant = "ours.toml".into();
    world.variant = Some("extends = 's4-fica'\nrows.debtors.fields.language = \"'XX'\"".into());
    let preview = ask(&world);
    assert_eq!(column(&preview, "changed"), [run["debtors"].stored, 0, 0, 0, 0]);
    assert_eq!(preview["objects"][0]["examples"][0]["after"]["language"], "XX");
    for run in ["nothing", "../x", ""] {
        assert!(matches!(world.refusal(json!({"command": "preview", "run": run})), RunError::Config(_)));
    }
}

#[test]
fn for_another_loader_every_row_is_new() {
    let (mut world, ..) = World::with_invoice();
    world.run();
    world.config.delivery.url.push_str("/live");
    assert!(world.refusal(json!({"command": "preview"})).to_string().contains("--moved"));
    let preview = world.ask(json!({"command": "preview", "flags": {"moved": "resend"}}));
    assert_eq!(
        (column(&preview, "new"), &preview["totals"][0]["loader"]["count"]),
        (vec![1, 1, 1, 0, 0], &json!(0))
    );
}
