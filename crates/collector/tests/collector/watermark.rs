use duebridge_clock::Clock;
use duebridge_collector::{Ending, Flags, Moved, RunError};
use duebridge_engine::store::{Lease, WriteBatch as Writes};
use duebridge_sandbox::{Effect, Fault, Posting};
use jiff::ToSpan;

use crate::world::{START, World};

#[test]
fn the_watermark_moves_after_an_empty_run_and_stays_after_a_failed_one() {
    let (world, _, item) = World::with_invoice();
    let first = world.run();
    assert_eq!(first["debtors"].watermark_from, None);
    world.pass_days(10);
    let empty = world.run();
    assert_eq!(empty["debtors"].watermark_from, first["debtors"].started_at);

    world.pass_days(1);
    world.sap(|sap| sap.pay(item, "100")).unwrap();
    world.fault(Fault::loader(Effect::Status(503)).on("payments"));
    world.fail();
    world.mend();
    world.pass_days(10);
    assert!(world.run().0.iter().all(|manifest| manifest.watermark_from == empty["debtors"].started_at));
    world.assert_in_step();
}

#[test]
fn a_first_read_goes_on_where_it_failed_and_its_watermark_is_the_first_attempts_start() {
    let mut world = World::seeded(4, 400);
    world.config.sap.page_size = 50;
    world.read_in_turn();
    world.fault(Fault::sap(Effect::Status(403)).on("BPItem").after(4));
    let (failed, _) = world.fail();
    world.mend();
    world.pass_days(1);

    let resumed = world.run();
    assert_eq!(resumed["debtors"].stored, 0);
    assert!(failed["open_items"].received > 0);
    // The rest, and the days of the overlap once more.
    assert!(resumed["open_items"].received < world.sap(|sap| sap.item_rows()) as u64 - 100);
    let next = world.run();
    assert!(
        next["open_items"].reconciliation.as_ref().unwrap().iter().all(|line| line.difference().is_zero())
    );
    assert_eq!(next["debtors"].watermark_from, failed["debtors"].started_at);
    world.assert_in_step();
}

#[test]
fn a_partner_who_changes_and_becomes_a_debtor_between_two_attempts_goes_out_as_they_are_now() {
    let (mut world, ..) = World::with_invoice();
    (world.config.sap.overlap_days, world.config.reconcile_every_days) = (0, 0);
    let partner = world.sap(|sap| sap.add_partner("Before"));
    world.fault(Fault::sap(Effect::Status(403)).on("BPItem"));
    world.fail();
    world.mend();
    world.pass_days(1);
    world.sap(|sap| sap.change_partner(partner, |partner| partner.name = "After".into())).unwrap();
    world.sap(|sap| sap.add_account(partner, "1000").and_then(|account| sap.invoice(account, "50"))).unwrap();
    world.pass_days(5);

    world.fault(Fault::loader(Effect::Status(401)).on("payments"));
    world.sap(|sap| {
        let item = sap.open_items().next().unwrap();
        sap.pay(item, "30").unwrap()
    });
    world.fail();
    world.mend();
    world.run();
    assert_eq!(world.row("debtors", partner)["name"], "After");
    world.assert_in_step();
}

#[test]
fn start_date_leaves_out_what_was_cleared_before_it() {
    let (mut world, account, old_and_open) = World::with_invoice();
    let [old_and_paid, paid_later] = [(); 2].map(|()| world.sap(|sap| sap.invoice(account, "100")).unwrap());
    world.sap(|sap| sap.pay(old_and_paid, "100").and_then(|_| sap.pay(old_and_open, "30"))).unwrap();
    world.pass_days(20);
    world.sap(|sap| sap.pay(paid_later, "100")).unwrap();
    world.config.sap.start_date = Some(START + 10.days());
    for flags in [Flags::default(), Flags { reconcile: true, ..Flags::default() }] {
        world.run_with(flags);
        assert_eq!(world.row("open_items", old_and_open)["amount"], "100.00");
        assert_eq!(world.row("open_items", paid_later)["status"], "paid");
        assert!(world.row("open_items", old_and_paid).is_null());
    }
}

#[test]
fn since_reads_from_an_earlier_day_and_moves_no_watermark_back() {
    let (mut world, account, _) = World::with_invoice();
    world.config.reconcile_every_days = 0;
    world.pass_days(30);
    world.run();
    let backdated = Posting { amounts: &["5"], posting_date: Some(START + 5.days()), ..Posting::default() };
    world.sap(|sap| sap.post(account, &backdated)).unwrap();
    assert_eq!(world.run().stored(), 0);
    let run = world.run_with(Flags { since: Some(START + 5.days()), ..Flags::default() });
    assert_eq!(run.counts("open_items"), "received 1, stored 1");
    assert_eq!(world.run()["debtors"].watermark_from, run["debtors"].started_at);
}

#[test]
fn a_changed_mapping_reads_in_full_and_sends_only_the_differences() {
    let mut world = World::seeded(5, 150);
    world.run();
    world.config.variant = "ours.toml".into();
    world.variant = Some(
        "extends = 's4-fica'\n\
         raw.account.odata.delta = ['LastChangeDate', 'CreationDate']\n\
         rows.contract_accounts.fields.name = \"upper(ContractAccountName) + '!'\""
            .into(),
    );
    let run = world.run();
    assert_eq!(run["open_items"].received, world.sap(|sap| sap.item_rows()) as u64);
    assert_eq!((run.stored(), run["contract_accounts"].unchanged), (run["contract_accounts"].received, 0));
    assert!(world.run()["open_items"].received < run["open_items"].received);
}

#[test]
fn of_a_company_code_that_was_taken_out_nothing_is_deleted_and_nothing_stays_dunnable() {
    let mut world = World::seeded(6, 200);
    world.run();
    world.config.company_codes = vec!["2000".into()];
    world.run();
    assert_eq!(world.run_with(Flags { reconcile: true, ..Flags::default() }).stored(), 0);
    let differences = world.sandbox().diff(&[]).differences;
    assert!(!differences.is_empty());
    for difference in differences {
        let row = difference.actual.unwrap();
        assert!(row["dunning_block_reasons"].as_array().unwrap().contains(&"stale".into()), "{row}");
    }
}

#[test]
fn a_changed_address_is_refused_until_it_is_said_what_it_means() {
    let (mut world, ..) = World::with_invoice();
    world.run();
    world.config.sap.base_url = world.config.sap.base_url.replace(":1/", ":2/");
    let Ending::Failed(RunError::Config(error)) = world.attempt(Flags::default()).ending else { panic!() };
    assert!(error.contains("--moved keep") && error.contains(":2/"), "{error}");
    assert_eq!(world.run_with(Flags { moved: Some(Moved::Keep), ..Flags::default() }).stored(), 0);
    world.run();

    world.config.delivery.url = world.config.delivery.url.replace(":1/", ":2/");
    world.sandbox().loader.wipe();
    assert!(matches!(world.attempt(Flags::default()).ending, Ending::Failed(RunError::Config(_))));
    assert_eq!(world.run_with(Flags { moved: Some(Moved::Resend), ..Flags::default() }).stored(), 3);
    world.assert_in_step();
}

#[test]
fn after_a_move_to_another_sap_system_the_same_loader_gets_every_row_and_loses_the_old_open_items() {
    let (mut world, account, old) = World::with_invoice();
    world.run();
    world.sap(|sap| sap.vanish(old.document).and_then(|()| sap.invoice(account, "7"))).unwrap();
    world.config.sap.base_url = world.config.sap.base_url.replace(":1/", ":2/");
    assert_eq!(world.run_with(Flags { moved: Some(Moved::Resend), ..Flags::default() }).stored(), 4);
    world.assert_in_step();
}

#[test]
fn an_address_that_never_worked_can_simply_be_corrected() {
    let (mut world, ..) = World::with_invoice();
    let right = world.config.clone();
    world.config.sap.base_url.push_str("-typo");
    world.fail();
    world.config = right.clone();
    world.config.delivery.url.push_str("-typo");
    world.fail();
    world.config = right;
    world.run();
    world.assert_in_step();
}

#[test]
fn a_second_run_on_the_same_state_is_busy_and_leaves_no_trace() {
    let (world, ..) = World::with_invoice();
    let other = Lease { name: "run".into(), holder: "other".into() };
    assert!(world.store.acquire(&other, std::time::Duration::from_secs(3600)).unwrap());
    let report = world.attempt(Flags::default());
    assert_eq!((report.ending, report.manifests.len()), (Ending::Failed(RunError::Busy), 0));
    assert!(world.sandbox().sap.requests().is_empty());
}

#[test]
fn state_of_a_newer_format_is_refused_untouched() {
    for (space, key, from) in
        [("engine", "format", "\"format\":2"), ("publishers", "sap/loader", "\"format\":2")]
    {
        let (world, ..) = World::with_invoice();
        world.run();
        let newer = String::from_utf8(world.store.get(space, key).unwrap().unwrap())
            .unwrap()
            .replace(from, "\"format\":3");
        let mut writes = Writes::default();
        writes.then(space).put(key, newer.as_bytes());
        world.store.write(None, &writes).unwrap();
        let before = world.store.scan("publishers", "", None, 10).unwrap();
        assert!(world.fail().1.contains("Upgrade Duebridge"));
        assert_eq!(world.store.scan("publishers", "", None, 10).unwrap(), before);
        assert_eq!(world.store.get(space, key).unwrap().unwrap(), newer.as_bytes());
    }
}

#[test]
fn a_clock_that_steps_back_loses_no_payment() {
    let (world, _, item) = World::with_invoice();
    let true_time = world.clock.now();
    world.clock.set(true_time + (24 * 365).hours());
    world.run();
    world.clock.set(true_time);
    world.sap(|sap| sap.pay(item, "100")).unwrap();
    world.run();
    world.assert_in_step();
}

#[test]
fn a_payment_that_a_clock_in_the_future_looked_past_arrives_once_the_clock_is_right() {
    let (mut world, _, item) = World::with_invoice();
    world.config.reconcile_every_days = 0;
    world.clock.set(world.clock.now() + (24 * 365).hours());
    world.run();
    world.sap(|sap| sap.pay(item, "100")).unwrap();
    assert_eq!(world.run().stored(), 0);

    world.pass_days(10);
    assert_eq!(world.run().counts("open_items"), "received 1, stored 1");
    assert!(world.run()["open_items"].watermark_from.is_some(), "the next run is a delta again");
    world.assert_in_step();
}

#[test]
fn a_run_that_was_overtaken_ends_with_the_manifests_that_its_successor_filed() {
    let (world, ..) = World::with_invoice();
    let (host, request) = (world.host(), world.request(Flags::default()));
    while duebridge_collector::manifests(&*world.store, &request.id).unwrap().is_empty() {
        duebridge_collector::step(&host, &request, Some(world.clock.now())).unwrap();
    }
    world.pass_days(1);
    world.run();
    let manifests = duebridge_collector::fail(&host, &request, "the lease is lost");
    let endings: Vec<_> =
        manifests.iter().map(|manifest| (&*manifest.object, manifest.error.is_some())).collect();
    assert_eq!(endings, [("debtors", false), ("contract_accounts", true)]);
}
