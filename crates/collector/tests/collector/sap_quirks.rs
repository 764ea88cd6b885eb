//! A whole run against services that break OData's rules, and against a password that has expired.

use duebridge_collector::{Ending, Flags};
use duebridge_sandbox::{Login, Quirks, Twin};
use serde_json::json;

use crate::world::World;

/// Six invoices in company code 1000 and one in 2000, read in pages of two. Gives the third's document.
fn with_quirk(set: impl Fn(&mut Quirks, u64)) -> (World, u64) {
    let (mut world, account, first) = World::with_invoice();
    (0..5).for_each(|_| drop(world.sap(|sap| sap.invoice(account, "9"))));
    world.sap(|sap| {
        let other = sap.add_debtor("Hallenbad", "2000");
        sap.invoice(other, "7").unwrap();
    });
    (world.config.sap.page_size, world.config.company_codes) = (2, vec!["1000".into()]);
    let third = world.sap(|sap| sap.open_items().filter(|it| it.document > first.document).nth(1)).unwrap();
    set(&mut world.sandbox().sap.options.quirks, third.document);
    (world, third.document)
}

#[test]
fn a_service_that_would_lose_rows_fails_every_run_or_gives_them_all() {
    let quirks: [fn(&mut Quirks, u64); 2] =
        [|it, _| it.ignores_orderby = true, |it, _| it.drops_zeros = true];
    for quirk in quirks {
        let (world, _) = with_quirk(quirk);
        for _ in 0..3 {
            match world.attempt(Flags::default()).ending {
                Ending::Failed(error) => assert!(error.to_string().contains("paging"), "{error}"),
                _ => world.assert_in_step(),
            }
        }
        world.sandbox().sap.options.quirks = Quirks::default();
        world.run();
        world.assert_in_step();
    }
}

#[test]
fn harmless_quirks_give_the_right_rows() {
    let quirks: [fn(&mut Quirks, u64); 4] = [
        |it, _| it.ignores_company_code = true,
        |it, _| it.refuses_or_across_fields = true,
        |it, _| it.refuses_count = true,
        |it, document| it.twin = Some(Twin { document, units: None }),
    ];
    for quirk in quirks {
        let (mut world, _) = with_quirk(quirk);
        world.config.sap.page_size = 5;
        world.run();
        let item = world.sap(|sap| sap.open_items().next()).unwrap();
        world.sap(|sap| sap.pay(item, "1")).unwrap();
        world.run();
        world.assert_in_step();
        assert_eq!(world.sandbox().loader.count("debtors"), 1);
    }
}

#[test]
fn a_document_that_comes_in_two_versions_or_draws_a_500_is_named() {
    let quirks: [fn(&mut Quirks, u64); 2] = [
        |it, document| it.twin = Some(Twin { document, units: Some(700) }),
        |it, document| it.failing_document = Some(document),
    ];
    for quirk in quirks {
        let (mut world, document) = with_quirk(quirk);
        world.config.sap.page_size = 100;
        let (_, error) = world.fail();
        assert!(error.contains(&document.to_string()), "{error}");
    }
}

#[test]
fn an_expired_password_is_tried_twice_until_a_check_passes() {
    let (world, _, _) = World::with_invoice();
    world.sandbox().sap.options.login = Login::Basic;
    world.sandbox().sap.options.password_expired = true;
    (0..6).for_each(|_| drop(world.fail()));
    assert_eq!(world.sandbox().sap.requests().len(), 2);
    world.sandbox().sap.options.password_expired = false;
    assert!(world.fail().1.contains("duebridge check"));
    world.ask(json!({"command": "check"}));
    world.run();
}

#[test]
fn a_variant_without_the_usual_objects_sends_its_own() {
    let (mut world, _, _) = World::with_invoice();
    world.extend_variant("rows.installment_plans = false");
    let report = world.attempt(Flags::default());
    assert_eq!((report.ending, report.manifests.len()), (Ending::Delivered, 4));
}

#[test]
fn a_document_whose_zeros_the_service_drops_is_found_again_by_its_key() {
    let (mut world, _) = with_quirk(|it, _| (it.drops_zeros, it.sets) = (true, ["BPItem".into()].into()));
    world.config.sap.page_size = 5000;
    world.run();
    let item = world.sap(|sap| sap.open_items().next()).unwrap();
    world.sap(|sap| sap.pay(item, "100")).unwrap();
    world.run();
    world.assert_in_step();
}
