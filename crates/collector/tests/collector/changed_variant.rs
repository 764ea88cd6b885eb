//! What a run does after its variant has changed.

use duebridge_model::bundled;

use crate::world::World;

/// Has the next runs use the bundled variant with one text replaced.
fn change_variant(world: &mut World, from: &str, to: &str) {
    let text = bundled::text("s4-fica").unwrap();
    assert!(text.contains(from));
    world.config.variant = "variant.toml".to_owned();
    world.variant = Some(text.replacen(from, to, 1));
}

#[test]
fn a_variant_that_changes_only_its_rows_is_rendered_from_the_state() {
    let (mut world, _, item) = World::with_invoice();
    world.config.reconcile_every_days = 0;
    world.run();
    world.pass_days(30);
    world.run();
    change_variant(
        &mut world,
        "[rows.open_items.fields]\n",
        "[rows.open_items.fields]\norigin = \"'SAP'\"\n",
    );
    let run = world.run();
    assert_eq!(run.counts("open_items"), "carried 1, stored 1");
    assert!(run.0.iter().all(|manifest| manifest.received == 0), "{run:?}");
    assert_eq!(world.row("open_items", item)["origin"], "SAP");
}

#[test]
fn the_second_item_that_gives_a_row_id_is_held_although_it_comes_in_a_later_run() {
    let (mut world, account, _) = World::with_invoice();
    world.config.objects.retain(|object| object != "payments" && object != "installment_plans");
    world.config.variant = "variant.toml".to_owned();
    world.variant = Some("extends = \"s4-fica\"\n[rows.open_items]\nid = \"'same'\"\n".to_owned());
    world.run();
    world.sap(|sap| sap.invoice(account, "7")).unwrap();
    let run = world.run();
    assert_eq!((run["open_items"].held, &*run["open_items"].reasons[0].code), (1, "duplicate_id"));
    assert_eq!(world.row("open_items", "same")["open_amount"], "100.00");
}
