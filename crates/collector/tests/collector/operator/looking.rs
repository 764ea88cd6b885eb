//! `status` and `rejects`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use duebridge_collector::{Host, RunError};
use duebridge_engine::store::Lease;
use duebridge_engine::target::{Answer, Batch, Rejection, Target};
use duebridge_sandbox::{Effect, Fault};
use serde_json::{Value, json};

use super::{column, give};
use crate::world::World;

#[test]
fn status_and_rejects_need_neither_a_secret_nor_the_lease_and_change_nothing() {
    let (mut world, account, rejected) = World::with_invoice();
    let store = world.watched();
    assert!(world.text(json!({"command": "status"})).1.contains("has not run"));
    assert_eq!(world.ask(json!({"command": "rejects"})), json!([]));
    let unmappable = world.sap(|sap| sap.invoice(account, "5")).unwrap();
    world.sap(|sap| sap.pay(rejected, "30").and(sap.set_unmappable(unmappable, true))).unwrap();
    world.fault(Fault::loader(Effect::RejectRow(rejected.to_string())));
    let run = world.run();
    world.fault(Fault::loader(Effect::Status(503)));
    world.fail();

    let (before, host) = (world.everything(&store), Host { sap: None, loader: None, ..world.host() });
    let lease = Lease { name: "run".into(), holder: "another".into() };
    assert!(world.store.acquire(&lease, Duration::from_secs(60)).unwrap());
    let ask = |command| give(&host, json!({"command": command}), true).unwrap().1.parse::<Value>().unwrap();
    let status = ask("status");
    assert_eq!(status["watermark"], json!(run["payments"].watermark_to));
    assert_eq!((&status["outbox"]["rows"], &status["runs"][1]), (&json!(1), &json!(run.0)));
    assert_eq!(
        ["rejected", "unmappable", "held"].map(|name| column(&status, name)),
        [[0, 0, 1, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 0]]
    );
    let rejects = ask("rejects");
    let kinds: Vec<_> = rejects.as_array().unwrap().iter().map(|row| row["kind"].as_str().unwrap()).collect();
    assert_eq!(
        (kinds, &rejects[0]["id"]),
        (vec!["rejected", "unmappable", "held"], &json!(rejected.to_string()))
    );
    let text = world.text(json!({"command": "status"})).1;
    assert!(text.contains("failed at open_items") && text.contains("503"), "{text}");
    assert_eq!(world.everything(&store), before);
}

#[test]
fn a_rows_status_names_the_page_that_last_changed_it_until_that_expires() {
    let (mut world, account, item) = World::with_invoice();
    world.run();
    world.pass_days(1);
    world.sap(|sap| sap.pay(item, "30")).unwrap();
    let run = world.run();
    let of = |object: &str, id: String| json!({"command": "status", "object": object, "id": id});
    let row = world.ask(of("open_items", item.to_string()));
    assert_eq!((&row["state"], &row["row"]), (&json!("delivered"), &world.row("open_items", item)));
    let [page] = &row["pages"].as_array().unwrap()[..] else { panic!("{row}") };
    assert!(page.as_str().unwrap().contains(&run["open_items"].run_id));
    assert_eq!(world.ask(of("contract_accounts", account.to_string()))["state"], "delivered");
    assert!(world.text(of("debtors", account.partner.to_string())).1.contains("Stadtbad"));

    assert!(matches!(world.refusal(of("open_items", "1-0-1".into())), RunError::Failed(_)));
    assert!(
        matches!(world.refusal(of("open_item", "1".into())), RunError::Config(e) if e.contains("`open_items`?"))
    );
    world.config.retention_days = 1;
    world.pass_days(5);
    world.run();
    let row = world.ask(of("open_items", item.to_string()));
    assert_eq!((&row["pages"], &row["expired_pages"]), (&json!([]), &json!(1)));
}

struct RejectsAll(&'static str);

impl Target for RejectsAll {
    fn send(&self, batch: &Batch<'_>) -> Answer {
        let body: Value = serde_json::from_slice(batch.body).unwrap();
        let rejected = body["rows"].as_array().unwrap().iter().map(|row| Rejection {
            id: row["id"].as_str().unwrap().into(),
            code: "-no".into(),
            message: self.0.into(),
        });
        Answer::Accepted { accepted: 0, rejected: rejected.collect() }
    }
}

fn run_into(world: &World, loader: RejectsAll) {
    let host = Host { loader: Some(Arc::new(loader)), ..world.host() };
    duebridge_collector::run(&host, &world.request(Default::default()));
}

#[test]
fn rejects_lists_every_row_once_across_pages() {
    let (world, account, _) = World::with_invoice();
    (0..2100).for_each(|_| assert!(world.sap(|sap| sap.invoice(account, "1")).is_ok()));
    run_into(&world, RejectsAll("no"));
    let rows = world.ask(json!({"command": "rejects"}));
    let ids: BTreeSet<_> = rows.as_array().unwrap().iter().map(|row| row["id"].to_string()).collect();
    assert_eq!((rows.as_array().unwrap().len(), ids.len()), (2103, 2103));
    assert_eq!(world.text(json!({"command": "rejects", "csv": true})).1.lines().count(), 2104);
}

#[test]
fn the_loaders_words_become_neither_a_formula_nor_a_terminals_command() {
    let (world, ..) = World::with_invoice();
    run_into(&world, RejectsAll("=1+1, \"a\";@b\n\u{1b}[2J"));
    let csv = world.text(json!({"command": "rejects", "csv": true})).1;
    assert!(csv.contains(",'-no,") && csv.contains(",\"'=1+1, \"\"a\"\";'@b\n"), "{csv}");
    let table = world.text(json!({"command": "rejects"})).1;
    assert!(table.lines().count() == 4 && !table.contains('\u{1b}'), "{table}");
}
