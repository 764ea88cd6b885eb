//! The operator's commands, and a Loader with another envelope.

use duebridge_config::Status;
use duebridge_control::Actor;
use duebridge_sandbox::{Changes, Effect, Fault, Posting};
use serde_json::{Value, json};

use crate::site::Site;

/// Standard output, or standard error if there is none.
#[track_caller]
fn give(site: &Site, words: &str, code: i32) -> String {
    let output =
        site.command(&format!("{words} --config config.json")).env("TMPDIR", site.path("")).output().unwrap();
    assert_eq!(output.status.code(), Some(code), "{words}: {output:?}");
    String::from_utf8(if output.stdout.is_empty() { output.stderr } else { output.stdout }).unwrap()
}

fn a_debtor(site: &Site) -> String {
    let items = site.sandbox.lock().loader.rows("open_items");
    items.values().next().unwrap()["debtor_id"].as_str().unwrap().to_owned()
}

#[test]
fn looking_creates_no_file_and_status_needs_no_secret() {
    let site = Site::new(60);
    let files = || std::fs::read_dir(site.path("")).unwrap().count();
    let before = files();
    for command in ["check", "preview", "status", "rejects"] {
        give(&site, command, 0);
        give(&site, &format!("{command} --json"), 0).parse::<Value>().unwrap();
    }
    assert_eq!((files(), site.sandbox.lock().loader.count("debtors")), (before, 0));

    site.run();
    std::fs::remove_dir_all(site.path("secrets")).unwrap();
    assert!(give(&site, "status", 0).contains("delivered"));
    assert!(give(&site, &format!("status debtors {}", a_debtor(&site)), 0).contains("raw/"));
    assert_eq!(give(&site, "rejects --csv", 0), "object,id,kind,code,since,message\r\n");
    assert!(give(&site, "check", 1).contains("2 failed"));
    for bad in ["resend", "rejects --csv --json", "status debtors", "refresh"] {
        give(&site, bad, 2);
    }
}

#[test]
fn a_pause_stops_a_refresh_and_no_command_that_sends_nothing() {
    let mut site = Site::new(30);
    let (plane, token) = site.describe();
    let pipeline = plane.app().tokens.authenticate(&token).unwrap();
    plane.app().lifecycle.desired_state(&pipeline, "sandbox", &plane.url()).unwrap();
    plane.app().lifecycle.set_status(&pipeline, "sandbox", Status::Active).unwrap();
    site.run();
    plane.app().lifecycle.set_status(&Actor::operator(), "sandbox", Status::Paused).unwrap();
    let (debtor, batches) = (a_debtor(&site), site.sandbox.lock().loader.batches().len());
    assert!(give(&site, &format!("refresh --debtor {debtor}"), 1).contains("paused"));
    assert!(give(&site, &format!("erase --debtor {debtor} --dry-run"), 0).contains("Nothing was erased"));
    give(&site, "resend debtors", 0);
    let preview: Value = give(&site, "preview --json", 0).parse().unwrap();
    assert_eq!(preview["objects"][0]["stored"], site.sandbox.lock().loader.count("debtors"));
    assert_eq!(site.sandbox.lock().loader.batches().len(), batches);
    assert!(give(&site, "check", 0).contains("paused"));
}

#[test]
fn after_restoring_the_state_resend_and_a_deep_reconciliation_bring_the_loader_in_step() {
    let site = Site::new(150);
    site.run();
    std::fs::copy(site.path("data/state.sqlite"), site.path("backup")).unwrap();
    site.sandbox.lock().utility.work(30, Changes::Visible);
    site.run();
    site.sandbox.lock().utility.work(30, Changes::Visible);
    std::fs::rename(site.path("backup"), site.path("data/state.sqlite")).unwrap();
    give(&site, "resend", 0);
    give(&site, "run --reconcile", 0);
    site.assert_in_step();
}

#[test]
fn a_loader_with_another_envelope_is_reached_by_configuration_alone() {
    let mut site = Site::new(80);
    let mut api = json!({
        "path": "/import/{object}/rows", "auth_header": "X-Api-Key", "auth_prefix": "",
        "idempotency_header": "X-Request-Id", "object_names": {"open_items": "receivables"},
    });
    let mut envelope = api.clone();
    for (ours, sandbox, name) in [
        ("rows", "rows", "records"),
        ("id", "id", "external_id"),
        ("deleted", "deleted", "removed"),
        ("accepted", "accepted", "ok"),
        ("rejected", "rejected", "errors"),
        ("rejected_id", "rejected_id", "record"),
        ("code", "rejected_code", "reason"),
        ("message", "rejected_message", "explanation"),
    ] {
        (api["names"][ours], envelope[sandbox]) = (name.into(), name.into());
    }
    site.sandbox.lock().loader.options.envelope = serde_json::from_value(envelope).unwrap();
    assert!(give(&site, "check", 1).contains("FAILED  Loader"));

    site.config["delivery"]["api"] = api;
    give(&site, "check", 0);
    let item = site.sandbox.lock().utility.open_items().next().unwrap();
    site.sandbox.lock().faults.add(Fault::loader(Effect::RejectRow(item.to_string())));
    give(&site, "run", 0);
    let rejects: Value = give(&site, "rejects --json", 0).parse().unwrap();
    assert_eq!((&rejects[0]["id"], &rejects[0]["kind"]), (&json!(item.to_string()), &json!("rejected")));
    assert_ne!(rejects[0]["message"], "");
    site.sandbox.lock().faults.clear();
    give(&site, "run", 0);
    site.assert_in_step();

    let debtor = a_debtor(&site);
    give(&site, &format!("erase --debtor {debtor}"), 0);
    assert_eq!(site.sandbox.lock().loader.row("debtors", &debtor), None);
    assert!(site.sandbox.lock().loader.violations().is_empty());
}

#[test]
fn no_copy_of_an_erased_name_stays_in_the_states_file() {
    let (site, name) = (Site::new(30), "Wilhelmine Vergessen");
    let account = site.sandbox.lock().utility.add_debtor(name, "1000");
    // Enough to fill pages of their own, which SQLite does not overwrite when it frees them.
    let posting = Posting { amounts: &["1"], text: name, ..Posting::default() };
    (0..1000).for_each(|_| drop(site.sandbox.lock().utility.post(account, &posting).unwrap()));
    site.run();
    let holds_it =
        |file| String::from_utf8_lossy(&std::fs::read(site.path(file)).unwrap_or_default()).contains(name);
    assert!(holds_it("data/state.sqlite"));
    give(&site, &format!("erase --debtor {}", account.partner), 0);
    assert!(!holds_it("data/state.sqlite") && !holds_it("data/state.sqlite-wal"));
}
