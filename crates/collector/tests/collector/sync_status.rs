//! The optional object that tells the platform how fresh its data is.

use duebridge_sandbox::{Effect, Fault};
use serde_json::json;

use crate::world::World;

#[test]
fn it_goes_last_and_moves_only_for_a_company_code_that_is_complete() {
    let (mut world, _, item) = World::with_invoice();
    let other = world.sap(|sap| sap.add_debtor("Hallenbad", "2000"));
    world.sap(|sap| sap.invoice(other, "7")).unwrap();
    world.run();
    world.config.objects.insert(0, "sync_status".to_owned());
    let times = || ["1000", "2000"].map(|code| world.row("sync_status", code)["complete_until"].clone());
    let run = world.run();
    let first = json!(run["sync_status"].watermark_to);
    assert!(run["open_items"].watermark_from.is_some(), "adding the object does not read everything again");
    assert_eq!((times(), &*run.0[5].object), ([first.clone(), first.clone()], "sync_status"));

    world.fault(Fault::sap(Effect::Status(403)).on("BPItem"));
    world.fail();
    assert_eq!(times(), [first.clone(), first.clone()]);

    world.mend();
    world.sap(|sap| sap.pay(item, "100")).unwrap();
    world.fault(Fault::loader(Effect::RejectRow(item.to_string())));
    let last = json!(world.run_in_steps()["sync_status"].watermark_to);
    assert_eq!(times(), [first, last]);
    assert_eq!(world.row("sync_status", "2000")["undelivered_rows"], 1);
}
