//! A data folder notices a state that is old, lost or another handler's.

use duebridge_collector::{Ending, Flags, Moved, RunError};
use duebridge_config::Status;
use duebridge_engine::store::MemoryStore;
use duebridge_sandbox::Lock;
use serde_json::json;

use crate::operator::{about, give};
use crate::world::{Backup, World};

fn refusal(world: &World) -> String {
    match world.attempt(Flags::default()).ending {
        Ending::Failed(RunError::Config(error)) => error,
        other => panic!("{other:?}"),
    }
}

fn moved(how: Moved) -> Flags {
    Flags { moved: Some(how), ..Flags::default() }
}

#[test]
fn a_restored_state_sends_everything_again_and_keeps_an_erased_debtor_out() {
    let (mut world, account, item) = World::with_invoice();
    let store = world.watched();
    world.folder = Some(world.raw.clone());
    let other = world.sap(|sap| sap.add_debtor("Hallenbad", "1000"));
    let others_item = world.sap(|sap| sap.invoice(other, "7")).unwrap();
    world.sap(|sap| sap.set_lock(Lock::dunning(account))).unwrap();
    world.run();
    let backup = Backup::of(&store);
    world.sap(|sap| sap.lift_lock(Lock::dunning(account))).unwrap();
    world.run();
    world.ask(about("erase", other.partner));
    world.sap(|sap| sap.set_lock(Lock::dunning(account))).unwrap();

    backup.restore(&store);
    world.run();
    assert_eq!(world.reasons(item), "lock");
    assert!(world.row("debtors", other.partner).is_null() && world.row("open_items", others_item).is_null());
    assert_eq!(world.run().stored(), 0);
}

#[test]
fn a_folder_without_its_state_is_refused_and_remembers_the_erased() {
    let (mut world, account, item) = World::with_invoice();
    let store = world.watched();
    world.folder = Some(world.raw.clone());
    world.run();
    world.ask(about("erase", account.partner));
    Backup::of(&MemoryStore::new()).restore(&store);
    assert!(refusal(&world).contains("`--database`"));
    world.run_with(moved(Moved::Resend));
    assert!(world.row("debtors", account.partner).is_null() && world.row("open_items", item).is_null());
    world.run();
}

#[test]
fn another_handlers_folder_is_refused_until_the_new_id_is_confirmed() {
    let (mut world, _, _) = World::with_invoice();
    world.folder = Some(world.raw.clone());
    world.run();
    let old = std::mem::replace(&mut world.config.id, "other".into());
    assert!(refusal(&world).contains(&format!("belongs to the handler `{old}`")));
    assert_eq!(world.run_with(moved(Moved::Keep)).stored(), 0);
    world.run();
}

#[test]
fn a_config_without_the_states_control_plane_is_refused_until_that_is_confirmed() {
    let (mut world, _, _) = World::with_invoice();
    world.folder = Some(world.raw.clone());
    let (host, _) = crate::control_plane::host_with(&world, Status::Active);
    assert_eq!(duebridge_collector::run(&host, &world.request(Flags::default())).ending, Ending::Delivered);
    assert!(refusal(&world).contains("the config has no `control_plane_url`"));
    assert_eq!(world.text(json!({"command": "check"})).0, 1);
    assert_eq!(give(&host, json!({"command": "preview"}), false).unwrap().0, 0);
    world.run_with(moved(Moved::Keep));
    world.run();
}

#[test]
fn a_pause_is_not_passed_over_although_the_state_has_never_checked_in() {
    let (mut world, _, _) = World::with_invoice();
    world.folder = Some(world.raw.clone());
    let (host, _) = crate::control_plane::host_with(&world, Status::Paused);
    assert_eq!(duebridge_collector::run(&host, &world.request(Flags::default())).ending, Ending::Paused);
    assert!(refusal(&world).contains("the config has no `control_plane_url`"));
}
