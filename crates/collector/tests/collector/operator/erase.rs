use std::sync::Arc;

use duebridge_collector::{Ending, Flags, Host};
use duebridge_config::Status;
use duebridge_engine::store::{Archive, MemoryStore, Store};
use duebridge_http_client::{Request, Response, Transport, TransportError};
use duebridge_sandbox::{AccountId, Answer, Effect, Fault, OBJECTS, Posting};
use duebridge_secrets::SapSecret;
use duebridge_source_odata::Client;
use serde_json::{Value, json};

use super::{about, column, give};
use crate::control_plane::host_with;
use crate::world::World;

/// Beside a debtor who stays, one with every kind of row: open, paid and archived, in a plan, and rejected.
fn with_two_debtors() -> (World, Arc<MemoryStore>, AccountId) {
    let (mut world, ..) = World::with_invoice();
    let store = world.watched();
    let account = world.sap(|sap| sap.add_debtor("Wilhelmine Vergessen", "1000"));
    let [open, paid, planned, rejected] =
        [(); 4].map(|()| world.sap(|sap| sap.invoice(account, "80")).unwrap());
    world.sap(|sap| sap.pay(open, "30").and(sap.pay(paid, "80")).and(sap.issue_plan(&[planned], 2))).unwrap();
    world.sap(|sap| sap.pay(rejected, "1")).unwrap();
    world.fault(Fault::loader(Effect::RejectRow(rejected.to_string())));
    world.run();
    world.mend();
    world.sap(|sap| sap.archive(paid.document)).unwrap();
    world.pass_days(2);
    (world, store, account)
}

fn at_loader(world: &World) -> [usize; 5] {
    OBJECTS.map(|object| world.sandbox().loader.count(object))
}

/// The spaces in which a key or a value holds the text.
fn holding(store: &MemoryStore, text: &str) -> Vec<String> {
    let holds = |(key, value): &(String, Vec<u8>)| {
        key.contains(text) || String::from_utf8_lossy(value).contains(text)
    };
    let mut spaces = store.spaces();
    spaces.retain(|space| store.scan(space, "", None, 1 << 20).unwrap().iter().any(holds));
    spaces
}

#[test]
fn an_erased_debtor_leaves_the_loader_and_the_state_and_does_not_come_back() {
    let (world, store, account) = with_two_debtors();
    assert!(!holding(&store, "Vergessen").is_empty());
    let result = world.ask(about("erase", account.partner));
    assert_eq!((column(&result, "deleted"), at_loader(&world)), (vec![1, 1, 3, 2, 1], [1, 1, 1, 0, 0]));
    assert_eq!(result["archive_expires"], Value::Null);
    assert_eq!(world.ask(json!({"command": "rejects"})), json!([]));
    assert!(holding(&store, "Vergessen").is_empty());
    assert_eq!(holding(&store, &account.partner.to_string()), ["erased"]);

    world.sap(|sap| sap.invoice(account, "9")).unwrap();
    world.ask(json!({"command": "resend"}));
    let run = world.run_with(Flags { reconcile: true, ..Flags::default() });
    assert_eq!(at_loader(&world), [1, 1, 1, 0, 0]);
    assert!(run["open_items"].reconciliation.iter().flatten().all(|line| line.difference().is_zero()));
    assert!(holding(&store, "Vergessen").is_empty());
    assert!(world.refusal(about("refresh", account.partner)).to_string().contains("--undo"));
    assert_eq!(world.ask(about("erase", account.partner))["archive_expires"], Value::Null);

    world.ask(json!({"command": "erase", "debtor": account.partner.to_string(), "undo": true}));
    world.ask(about("refresh", account.partner));
    world.assert_in_step();
}

#[test]
fn an_erasure_that_fails_at_any_object_is_finished_by_giving_it_again() {
    for (object, run_between) in OBJECTS.into_iter().flat_map(|object| [(object, false), (object, true)]) {
        let (world, _, account) = with_two_debtors();
        world.fault(Fault::loader(Effect::NoAnswerAfter).on(object));
        world.refusal(about("erase", account.partner));
        world.mend();
        if run_between {
            world.run();
        }
        world.ask(about("erase", account.partner));
        assert_eq!(at_loader(&world), [1, 1, 1, 0, 0], "{object}");
        assert_eq!((world.run().stored(), world.ask(json!({"command": "rejects"}))), (0, json!([])));
    }
}

#[test]
fn an_erasure_withdraws_the_outbox_and_sends_only_its_own_deletes() {
    let effects = [Effect::Status(503), Effect::NoAnswerAfter];
    for (effect, status) in
        effects.into_iter().flat_map(|it| [(it.clone(), Status::Paused), (it, Status::Active)])
    {
        let (world, stays, item) = World::with_invoice();
        let goes = world.sap(|sap| sap.add_debtor("Wilhelmine Vergessen", "1000"));
        world.run();
        let theirs = world.sap(|sap| sap.pay(item, "30").and(sap.invoice(goes, "80"))).unwrap();
        world.fault(Fault::loader(effect).on("open_items"));
        world.fail();
        world.mend();
        let waiting = || world.outbox.list("outbox/", None, 9).unwrap().len();
        assert!(waiting() > 0);
        let (before, (host, _)) = (world.row("open_items", item), host_with(&world, status));
        if status == Status::Paused {
            let refusal = give(&host, about("refresh", stays.partner), false).unwrap_err();
            assert!(refusal.to_string().contains("paused"));
        }

        assert_eq!(give(&host, about("erase", goes.partner), false).unwrap().0, 0);
        assert_eq!((at_loader(&world), waiting()), ([1, 1, 1, 0, 0], 0));
        assert_eq!(world.row("open_items", item), before);

        world.run();
        assert_eq!(world.row("open_items", item)["open_amount"], "70.00");
        assert!(world.row("open_items", theirs).is_null() && at_loader(&world) == [1, 1, 1, 1, 0]);
    }
}

#[test]
fn in_a_pause_an_erasure_whose_deletes_were_left_waiting_can_be_given_again() {
    let (world, _, account) = with_two_debtors();
    let (paused, _) = host_with(&world, Status::Paused);
    world.fault(Fault::loader(Effect::Status(503)).on("open_items"));
    give(&paused, about("erase", account.partner), false).unwrap_err();
    world.mend();
    assert_eq!(give(&paused, about("erase", account.partner), false).unwrap().0, 0);
    assert_eq!(at_loader(&world), [1, 1, 1, 0, 0]);
}

#[test]
fn a_refused_delete_is_named_and_keeps_its_parents() {
    let (world, account, item) = World::with_invoice();
    world.run();
    world.fault(Fault::loader(Effect::RejectRow(item.to_string())));
    let (status, text) = world.text(about("erase", account.partner));
    assert!(status == 1 && text.contains(&format!("refused to delete open_items {item}")), "{text}");
    assert_eq!(at_loader(&world), [1, 1, 1, 0, 0]);
    world.mend();
    world.ask(about("erase", account.partner));
    assert!(at_loader(&world) == [0; 5] && world.sandbox().loader.violations().is_empty());
}

/// The sandbox's SAP, in which each document's second item is another partner's.
struct Sharing(Arc<World>, AccountId);

impl Transport for Sharing {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
        let mut headers = request.headers.to_vec();
        headers.retain(|(name, _)| !name.eq_ignore_ascii_case("accept-encoding"));
        let Answer::Whole(reply) = self.0.sandbox().handle("GET", request.url, &headers, &[]).answer else {
            panic!()
        };
        let Ok(mut body) = serde_json::from_slice::<Value>(&reply.body) else {
            return Ok(Response::new(reply.status, Vec::new(), reply.body));
        };
        let rows = body.get_mut("value").and_then(Value::as_array_mut).into_iter().flatten();
        for row in rows.filter(|row| row["CABPItemNumber"] == "0002") {
            row["BusinessPartner"] = format!("{:010}", self.1.partner).into();
            row["ContractAccount"] = format!("{:012}", self.1.account).into();
        }
        Ok(Response::new(reply.status, Vec::new(), body.to_string().into()))
    }
}

#[test]
fn a_shared_document_keeps_the_other_partners_item() {
    erase_from_a_shared_document("");
    erase_from_a_shared_document("rows.open_items.parents = false\nrows.payments.parents = false");
}

fn erase_from_a_shared_document(variant: &str) {
    let mut world = World::empty();
    world.extend_variant(variant);
    let store = world.watched();
    let [stays, goes] = ["Stadtbad", "Freibad"].map(|name| world.sap(|sap| sap.add_debtor(name, "1000")));
    let items =
        world.sap(|sap| sap.post(stays, &Posting { amounts: &["1", "2"], ..Posting::default() })).unwrap();
    world.sap(|sap| sap.pay(items[1], "2")).unwrap();
    let world = Arc::new(world);
    let run = || {
        let secret =
            SapSecret::parse("sap", &world.sandbox().sap_secret("http://127.0.0.1:1").to_string()).unwrap();
        let (config, wire) = (&world.config, Arc::new(Sharing(world.clone(), goes)));
        let sap = Client::new(&config.sap, &config.retry, secret, wire, world.clock.clone()).unwrap();
        let host = Host { sap: Some(Arc::new(sap)), ..world.host() };
        assert_eq!(
            duebridge_collector::run(&host, &world.request(Flags::default())).ending,
            Ending::Delivered
        );
    };
    run();
    assert_eq!(column(&world.ask(about("erase", goes.partner)), "deleted"), [1, 1, 1, 1, 0]);
    assert_eq!(holding(&store, &goes.partner.to_string()), ["erased"]);
    run();
    assert_eq!(
        (at_loader(&world), &world.row("open_items", items[0])["open_amount"]),
        ([1, 1, 1, 0, 0], &json!("1.00"))
    );
}

#[test]
fn rows_without_parents_are_erased_with_their_items_also_after_an_outage() {
    let (mut world, stays, _) = World::with_invoice();
    let store = world.watched();
    let account = world.sap(|sap| sap.add_debtor("Wilhelmine Vergessen", "1000"));
    world.extend_variant("rows.contract_accounts.parents = false");
    world.config.objects = vec!["debtors".to_owned(), "contract_accounts".to_owned()];
    world.run();
    let erase = about("erase", account.partner);
    let dry_run =
        world.ask(json!({"command": "erase", "debtor": account.partner.to_string(), "dry_run": true}));
    assert_eq!(column(&dry_run, "rows"), [1, 1, 0, 0, 0]);

    world.fault(Fault::loader(Effect::Status(503)));
    assert!(give(&world.host(), erase.clone(), true).is_err());
    world.mend();
    world.ask(erase);
    assert_eq!(
        Vec::from_iter(world.sandbox().loader.rows("contract_accounts").into_keys()),
        [stays.to_string()]
    );
    assert_eq!(holding(&store, &account.partner.to_string()), ["erased"]);
    assert!(holding(&store, &account.to_string()).is_empty());
}

#[test]
fn an_erasure_is_listed_although_a_batch_waits_and_the_loader_is_down() {
    let (world, account, item) = World::with_invoice();
    world.run();
    world.sap(|sap| sap.pay(item, "30")).unwrap();
    world.fault(Fault::loader(Effect::Status(503)));
    world.fail();
    assert!(world.refusal(about("erase", account.partner)).to_string().ends_with("give it again"));
    assert_eq!(world.ask(json!({"command": "status"}))["erased_debtors"], 1);
    world.mend();
    world.ask(about("erase", account.partner));
    assert_eq!(at_loader(&world), [0; 5]);
}
