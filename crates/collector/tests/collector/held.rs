//! Many rows that wait for a parent.

use duebridge_sandbox::{Effect, Fault};

use crate::world::{Backup, World};

#[test]
fn rows_that_stay_held_are_counted_without_being_written_again_and_go_when_their_parent_does() {
    let mut world = World::empty();
    let store = world.watched();
    world.config.reconcile_every_days = 0;
    let account = world.sap(|sap| sap.add_debtor("Stadtbad", "1000"));
    (0..700).for_each(|_| _ = world.sap(|sap| sap.invoice(account, "100")).unwrap());
    world.pass_days(10);
    world.fault(Fault::loader(Effect::RejectRow(account.partner.to_string())));
    assert_eq!(world.run().counts("open_items"), "received 700, held 700");

    let before = Backup::of(&store);
    assert_eq!(world.run().counts("open_items"), "carried 700, held 700");
    let changed = Backup::of(&store).records_beyond(&before);
    assert!(changed < 200, "{changed} records have changed");

    world.mend();
    assert_eq!(world.run().counts("open_items"), "carried 700, stored 700");
    world.assert_in_step();
}
