//! Requests and heartbeats, with the test in the agent's place.

use serde_json::{Value, json};

use crate::console::{deployed, header, shows};
use crate::world::{HANDLER, World, column, description, eventually, manifest, merged};

on_both_databases!(
    a_request_is_handed_out_once_and_keeps_its_first_result,
    a_request_that_nobody_takes_or_ends_does_not_stay_open,
    an_agent_that_is_silent_or_in_trouble_is_a_finding,
    an_agent_without_a_valid_token_is_missed_at_once,
    a_run_on_a_version_that_was_rolled_back_is_a_finding,
);

const REQUESTS: &str = "/api/data-handlers/ms/requests";
const HEARTBEAT: &str = "/api/data-handlers/ms/heartbeat";

fn ask(world: &World, order: Value) -> String {
    world.employee.post(REQUESTS, &order).expect(201)["id"].as_str().unwrap().into()
}

fn beat(world: &World, changes: Value) -> Value {
    let heartbeat = merged(json!({"version": "0.2.0", "poll_seconds": 5, "ready": true}), changes);
    world.collector.post(HEARTBEAT, &heartbeat).expect(200)["request"].clone()
}

fn statuses(world: &World) -> String {
    column(&world.list("requests"), "status")
}

fn findings(world: &World) -> String {
    column(world.employee.get(HANDLER).expect(200)["findings"].as_array().unwrap(), "code")
}

fn a_request_is_handed_out_once_and_keeps_its_first_result(world: World) {
    world.deploy(json!({}));
    let refresh = json!({"kind": "refresh", "debtor": "1000042"});
    let id = ask(&world, refresh.clone());
    assert_eq!(ask(&world, refresh.clone()), id);
    ask(&world, json!({"kind": "run"}));
    let result = format!("{REQUESTS}/{id}/result");
    world.collector.post(&result, &json!({"status": "done"})).expect(409);
    assert!(world.pipeline.post(HEARTBEAT, &json!({"ready": true})).expect(200)["request"].is_null());
    assert!(beat(&world, json!({"ready": false})).is_null());

    assert_eq!(beat(&world, json!({"added_later": 1})), json!({"id": id, "order": refresh, "revision": 1}));
    assert!(beat(&world, json!({"ready": false, "working_on": id})).is_null());
    assert_eq!(statuses(&world), "pending running");
    world.collector.post(&result, &json!({"status": "running"})).expect(422);
    let counts = json!({"objects": [{"object": "debtors", "stored": 1}], "rows": [{"name": "Erika"}]});
    world.collector.post(&result, &json!({"status": "done", "result": counts})).expect(200);
    world.collector.post(&result, &json!({"status": "failed"})).expect(200);

    let reply = world.employee.get(&format!("{REQUESTS}/{id}"));
    assert!(!reply.text.contains("Erika") && reply.text.contains("does not know the result's `rows`"));
    let request = reply.expect(200);
    assert_eq!((&request["status"], &request["result"]["objects"][0]["stored"]), (&json!("done"), &json!(1)));
    assert!(world.employee.token.contains(request["requested_by"].as_str().unwrap()));
    assert_eq!(column(&world.employee.walk(&format!("{REQUESTS}?limit=1")), "kind"), "run refresh");
}

fn a_request_that_nobody_takes_or_ends_does_not_stay_open(world: World) {
    world.deploy(json!({}));
    ask(&world, json!({"kind": "allow_mass_removal"}));
    world.set_time("2026-03-03T05:00:00Z");
    assert_eq!(statuses(&world), "expired");
    assert!(beat(&world, json!({})).is_null());

    // An agent that was killed comes back, and knows nothing of it.
    let id = ask(&world, json!({"kind": "run"}));
    beat(&world, json!({}));
    beat(&world, json!({"ready": false, "working_on": id}));
    assert!(beat(&world, json!({})).is_null());
    assert_eq!(statuses(&world), "failed expired");

    let id = ask(&world, json!({"kind": "reconcile"}));
    beat(&world, json!({}));
    for time in ["05:50", "06:40"] {
        world.set_time(&format!("2026-03-03T{time}:00Z"));
        beat(&world, json!({"ready": false, "working_on": id}));
    }
    assert_eq!(statuses(&world), "running failed expired");
    world.set_time("2026-03-03T07:40:00Z");
    assert_eq!(statuses(&world), "failed failed expired");
    ask(&world, json!({"kind": "check"}));
    world.collector.post(&format!("{REQUESTS}/{id}/result"), &json!({"status": "done"})).expect(200);
    assert_eq!(statuses(&world), "pending done failed expired");
}

#[test]
fn a_request_whose_reply_was_lost_is_handed_out_again_for_an_hour() {
    let world = World::new(None);
    world.deploy(json!({}));
    let id = ask(&world, json!({"kind": "erase", "debtor": "42"}));
    ask(&world, json!({"kind": "run"}));
    assert_eq!(beat(&world, json!({}))["id"], id);
    assert!(beat(&world, json!({"ready": false})).is_null());
    assert_eq!(beat(&world, json!({}))["id"], id);
    assert_eq!((statuses(&world), findings(&world)), ("pending running".into(), String::new()));

    world.set_time("2026-03-03T04:50:00Z");
    assert_eq!(beat(&world, json!({}))["id"], id);
    world.set_time("2026-03-03T05:00:00Z");
    assert!(beat(&world, json!({})).is_null());
    assert_eq!(statuses(&world), "expired failed");
}

#[test]
fn a_request_that_cannot_be_meant_is_refused_at_its_field() {
    let world = World::new(None);
    world.employee.post("/api/data-handlers", &merged(description(), json!({"id": "draft"}))).expect(201);
    let refusal =
        world.employee.post("/api/data-handlers/draft/requests", &json!({"kind": "run"})).expect(409);
    assert_eq!(refusal["code"], "not_deployed");
    world.deploy(json!({}));
    for (order, field) in [
        (json!({"kind": "shell"}), "kind"),
        (json!({"kind": "refresh"}), "debtor"),
        (json!({"kind": "erase", "debtor": "Erika Mustermann"}), "debtor"),
        (json!({"kind": "erase", "debtor": "1", "dryrun": true}), "dryrun"),
        (json!({"kind": "run", "dry_run": true}), "dry_run"),
        (json!({"kind": "resend", "object": "debtor"}), "object"),
        (json!({"kind": "preview", "variant_version": 2}), "variant_version"),
    ] {
        assert_eq!(world.employee.post(REQUESTS, &order).expect(422)["field"], field);
    }
    (0..50).for_each(|debtor| drop(ask(&world, json!({"kind": "refresh", "debtor": debtor.to_string()}))));
    assert_eq!(
        world.employee.post(REQUESTS, &json!({"kind": "run"})).expect(409)["code"],
        "too_many_requests"
    );
}

fn an_agent_that_is_silent_or_in_trouble_is_a_finding(world: World) {
    world.deploy(json!({}));
    world.employee.get(HEARTBEAT).expect(404);
    beat(&world, json!({"problem": "the token is revoked", "ignored_settings": ["region"]}));
    assert_eq!(findings(&world), "agent_trouble settings_ignored");
    beat(&world, json!({}));
    assert_eq!(world.employee.get(HEARTBEAT).expect(200)["version"], "0.2.0");
    world.set_time("2026-03-03T04:04:59Z");
    assert_eq!(findings(&world), "");
    world.set_time("2026-03-03T04:05:00Z");
    assert_eq!(findings(&world), "agent_silent");
    world.set_time("2026-03-03T04:30:00Z");
    let by_hand = json!({"run_id": "by-hand", "started_at": "2026-03-03T04:30:00Z"});
    world.collector.report(&merged(manifest(3, "debtors", "delivered"), by_hand));
    assert_eq!(findings(&world), "agent_silent");
    // A timer has taken the agent's place.
    world.run(3, json!({}));
    assert!(!findings(&world).contains("agent_silent"));
}

#[test]
fn a_later_release_s_manifest_is_stored_and_what_was_passed_over_is_said() {
    let world = World::new(None);
    world.deploy(json!({}));
    let reasons = json!([{"kind": "embargo", "count": 1}, {"kind": "rule", "count": 1, "weight": 2}]);
    world.run(3, json!({"shards": 4, "reasons": reasons, "collector_version": "0.3.0"}));
    let stored = world.list("runs?object=open_items").remove(0);
    assert_eq!(stored["ignored_fields"], json!(["shards", "weight", "reasons.kind"]));
    assert_eq!(
        (column(stored["reasons"].as_array().unwrap(), "kind"), findings(&world)),
        ("rule".into(), "fields_ignored".into())
    );
    world.run(4, json!({}));
    assert_eq!(findings(&world), "");
    world.collector.post("/api/data-handler-runs", &manifest(5, "debtors", "finished")).expect(422);
    world.collector.report(&merged(manifest(5, "debtors", "partial"), json!({"collector_version": "0.3.0"})));
    assert!(findings(&world).starts_with("run_failed") && findings(&world).contains("fields_ignored"));
}

#[test]
fn a_setting_that_a_collector_of_the_first_release_refuses_is_a_finding() {
    let world = World::new(None);
    world.deploy(json!({"journal_days": 30}));
    assert_eq!(findings(&world), "");
    world.run(3, json!({}));
    assert_eq!(findings(&world), "settings_ignored");
    assert!(world.list("findings")[0]["message"].as_str().unwrap().contains("`journal_days`"));
    world.run(4, json!({"collector_version": "0.2.0"}));
    assert_eq!(findings(&world), "");
}

fn an_agent_without_a_valid_token_is_missed_at_once(world: World) {
    world.deploy(json!({}));
    beat(&world, json!({}));
    for client in [&world.collector, &world.pipeline] {
        world.plane.app().tokens.revoke(&duebridge_control::Actor::operator(), &client.token).unwrap();
    }
    eventually(|| findings(&world) == "agent_silent");
    assert_eq!(world.employee.get(HEARTBEAT).expect(200)["locked_out"], true);
}

fn a_run_on_a_version_that_was_rolled_back_is_a_finding(world: World) {
    world.deploy(json!({}));
    world.employee.put("/api/variants/s4-fica", &json!({"model": "extends = 's4-fica'"})).expect(200);
    let run = |day, version| {
        let used = json!({"collector_version": "0.2.0", "variant": "s4-fica", "variant_version": version});
        world.set_time(&format!("2026-03-{day:02}T05:01:00Z"));
        for object in duebridge_config::DEFAULT_OBJECTS {
            world.collector.report(&merged(manifest(day, object, "delivered"), used.clone()));
        }
        findings(&world)
    };
    assert_eq!(run(3, 2), "");
    let step = json!({"action": "roll_back", "version": 2});
    world.employee.post("/api/variants/s4-fica/rollout", &step).expect(200);
    ask(&world, json!({"kind": "run"}));
    assert_eq!(findings(&world), "");
    assert_eq!(run(4, 2), "wrong_variant_version");
    assert_eq!(run(5, 1), "");
}

#[test]
fn a_collector_of_the_first_release_that_cannot_read_the_variant_is_said_to_need_an_upgrade() {
    let world = World::new(None);
    world.deploy(json!({}));
    let error = json!({"error": "there is no setting `blocking`\n   --> s4-fica:313:2"});
    world.collector.report(&merged(manifest(3, "debtors", "failed"), error));
    assert!(world.list("findings")[0]["message"].as_str().unwrap().contains("have the customer upgrade it"));
}

#[test]
fn an_erasure_that_was_cut_short_is_a_finding_until_one_is_done() {
    let world = World::new(None);
    world.deploy(json!({}));
    let id = ask(&world, json!({"kind": "erase", "debtor": "0042"}));
    beat(&world, json!({}));
    beat(&world, json!({"ready": false, "working_on": id}));
    beat(&world, json!({"ready": false}));
    for (dry_run, after) in [(true, "erasure_incomplete"), (false, "")] {
        let id = ask(&world, json!({"kind": "erase", "debtor": "42", "dry_run": dry_run}));
        beat(&world, json!({}));
        world.collector.post(&format!("{REQUESTS}/{id}/result"), &json!({"status": "done"})).expect(200);
        assert_eq!(findings(&world), after);
    }
}

#[test]
fn a_refresh_that_falls_short_is_a_finding_until_another_or_a_later_reconciliation_is_done() {
    let world = World::new(None);
    world.deploy(json!({}));
    let refresh = |status: &str, objects: Value| {
        let id = ask(&world, json!({"kind": "refresh", "debtor": "0042"}));
        beat(&world, json!({}));
        let end = json!({"status": status, "result": {"objects": objects}});
        world.collector.post(&format!("{REQUESTS}/{id}/result"), &end).expect(200);
        findings(&world)
    };
    let rejected = |count: u64| json!([{"object": "open_items", "rejected": count}]);
    assert_eq!(refresh("failed", rejected(0)), "");
    assert_eq!(refresh("done", rejected(1)), "refresh_incomplete");
    assert_eq!(refresh("done", rejected(0)), "");
    let unmappable = json!([{"kind": "unmappable", "code": "no_currency", "count": 1}]);
    for short in
        [json!({"object": "open_items", "held": 1}), json!({"object": "open_items", "reasons": unmappable})]
    {
        assert_eq!(refresh("done", json!([short])), "refresh_incomplete");
        assert_eq!(refresh("done", rejected(0)), "");
    }
    assert_eq!(refresh("failed", json!([])), "refresh_incomplete");
    world.run(4, json!({}));
    assert!(findings(&world).contains("refresh_incomplete"));
    world.run(5, json!({"reconciliation": []}));
    assert!(!findings(&world).contains("refresh_incomplete"));
}

#[test]
fn a_form_acts_once_and_consents_to_the_counts_that_it_showed() {
    let (world, browser) = deployed(json!({}));
    let held = |count| {
        json!({"reasons": [
            {"kind": "mass_removal", "code": "2000", "count": count, "since": "2026-03-03T05:00:00Z"},
            {"kind": "mass_removal", "code": "lock", "count": 30},
        ]})
    };
    world.run(3, held(12));
    let page = browser.get("/handlers/ms/requests");
    shows(&page, 200, &["12 of open_items, 30 of source:lock", "name=\"once\"", "data-guard"]);
    world.collector.report(&merged(manifest(3, "open_items", "delivered"), held(40)));
    let once = "7".repeat(64);
    let form = [("kind", "allow_mass_removal"), ("at_most", r#"{"open_items": 12}"#), ("once", &once)];
    let first = browser.post("/handlers/ms/requests", &form);
    assert_eq!(beat(&world, json!({}))["order"]["at_most"], json!({"open_items": 12}));
    assert_eq!(header(&browser.post("/handlers/ms/requests", &form), "location"), header(&first, "location"));
    assert_eq!(statuses(&world), "running");
}
