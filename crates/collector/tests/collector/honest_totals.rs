//! A reconciliation says "equal" only when it is.

use duebridge_control_api::Verdict;
use serde_json::json;

use crate::world::World;

fn verdicts(world: &World) -> Vec<Verdict> {
    world.pass_days(1);
    world.run()["open_items"].reconciliation.iter().flatten().map(|line| line.verdict()).collect()
}

#[test]
fn a_mapping_that_sends_cents_differs_until_it_says_so() {
    let (mut world, _, _) = World::with_invoice();
    let cents = "rows.open_items.fields.open_amount = 'money(owed * 100, TransactionCurrency)'\n";
    world.extend_variant(cents);
    assert_eq!(verdicts(&world), [Verdict::Differs]);
    world.extend_variant(&format!("{cents}rows.open_items.balance.factor = 100"));
    assert_eq!(verdicts(&world), [Verdict::Equal]);
}

#[test]
fn an_unmappable_item_counts_on_saps_side() {
    let (world, account, _) = World::with_invoice();
    world.sap(|sap| sap.invoice(account, "7").and_then(|item| sap.set_unmappable(item, true))).unwrap();
    let lines = world.run()["open_items"].reconciliation.clone().unwrap();
    assert!(lines.iter().any(|line| line.verdict() == Verdict::Explained), "{lines:?}");
    let sum = |count: fn(&duebridge_control_api::Reconciliation) -> u64| lines.iter().map(count).sum::<u64>();
    assert_eq!([sum(|it| it.sap_count), sum(|it| it.loader_count), sum(|it| it.unreadable)], [2, 1, 1]);
}

#[test]
fn a_company_code_that_matches_nothing_has_a_line_and_fails_the_check() {
    let (mut world, _, _) = World::with_invoice();
    world.config.company_codes = vec!["1000".into(), "100O".into()];
    assert_eq!(verdicts(&world), [Verdict::Equal, Verdict::Empty]);
    let (status, out) = world.text(json!({"command": "check"}));
    assert!(status == 1 && out.contains("the company code 100O matches no row"), "{out}");
}

#[test]
fn a_deep_reconciliation_sends_again_what_the_loader_has_lost() {
    let (world, _, item) = World::with_invoice();
    world.sap(|sap| sap.pay(item, "30")).unwrap();
    world.run();
    world.sandbox().loader.wipe();
    world.pass_days(7);
    let run = world.run();
    assert_eq!(run.0.iter().map(|manifest| manifest.refreshed).collect::<Vec<_>>(), [1, 1, 1, 1, 0]);
    assert_eq!(run.counts("open_items"), "received 2, merged 1, unchanged 1");
    world.assert_in_step();
}
