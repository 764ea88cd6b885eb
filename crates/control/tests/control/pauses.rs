use serde_json::json;

use crate::console::{Browser, deployed, shows};
use crate::world::{HANDLER, World, column, eventually, manifest, merged};

on_both_databases!(
    a_pause_is_found_after_three_days_and_ends_when_it_was_to,
    a_pause_in_mid_run_is_no_failure
);

fn a_pause_is_found_after_three_days_and_ends_when_it_was_to(world: World) {
    world.deploy(json!({}));
    let pause =
        |body| world.employee.post(&format!("{HANDLER}/status"), &merged(json!({"status": "paused"}), body));
    assert_eq!(pause(json!({"until": "2026-03-01T00:00:00Z"})).expect(422)["field"], "until");
    pause(json!({"status": "active", "reason": "x"})).expect(422);
    pause(json!({"reason": "SAP upgrade"})).expect(200);
    pause(json!({})).expect(409);
    world.set_time("2026-03-06T03:59:00Z");
    let paused = pause(json!({"reason": "It takes longer", "until": "2026-03-08T12:00:00Z"})).expect(200);
    assert_eq!(json!([paused["pause"]["since"], paused["findings"]]), json!(["2026-03-03T04:00:00Z", []]));
    world.employee.put(HANDLER, &paused).expect(200);
    // An agent of 0.1.0 refuses any field that it does not know.
    assert!(!world.pipeline.get(&format!("{HANDLER}/desired-state")).text.contains("longer"));
    assert_eq!(world.pipeline.set_status("active").expect(200).get("pause"), None);

    world.set_time("2026-03-06T04:00:00Z");
    assert_eq!(column(&world.list("findings"), "code"), "paused_too_long");
    let browser = Browser::signed_in(&world, &world.employee.token);
    shows(
        &browser.get("/"),
        200,
        &["<strong>1</strong> <span>Paused", "<strong>1</strong> <span>Need attention"],
    );
    shows(&browser.get("/handlers/ms/runs"), 200, &["It takes longer", "Dunning goes on", "8 Mar 13:00"]);

    world.set_time("2026-03-08T12:00:00Z");
    eventually(|| world.status() == "active");
    assert_eq!(
        (world.list("findings").len(), &world.list("events")[0]["actor"]),
        (0, &json!("the end of the pause"))
    );
}

fn a_pause_in_mid_run_is_no_failure(world: World) {
    world.deploy(json!({}));
    world.employee.set_status("paused").expect(200);
    world.employee.set_status("active").expect(200);
    let error =
        json!({"error": "the data handler was paused during the run. The first run after it goes on"});
    world.collector.report(&merged(manifest(3, "debtors", "failed"), error));
    assert_eq!((world.status(), world.list("findings").len()), (json!("active"), 0));
    let browser = Browser::signed_in(&world, &world.employee.token);
    let page = browser.get("/handlers/ms");
    shows(&page, 200, &["badge paused"]);
    assert!(!page.text.contains("failed"), "{}", page.text);
    shows(&browser.get("/handlers/ms/runs?status=failed"), 200, &["No run matches"]);
}

#[test]
fn a_resumed_handler_is_not_green_over_a_failed_run() {
    let (world, browser) = deployed(json!({}));
    world.collector.report(&manifest(3, "debtors", "failed"));
    shows(
        &browser.post("/handlers/ms/status", &[("status", "paused")]),
        422,
        &["The handler was not paused"],
    );
    for status in ["paused", "paused", "active", "active"] {
        assert_eq!(browser.post("/handlers/ms/status", &[("status", status), ("reason", "r")]).status, 303);
    }
    for path in ["/", "/handlers/ms"] {
        let page = browser.get(path);
        shows(&page, 200, &["active, last run failed"]);
        assert!(!page.text.contains("badge active"));
    }
}

#[test]
fn a_form_does_not_act_on_a_pause_that_it_has_not_shown() {
    let (world, browser) = deployed(json!({}));
    let seen = || {
        let page = browser.get("/handlers/ms").text;
        page.split("name=\"seen\" value=\"").nth(1).unwrap()[..16].to_owned()
    };
    let post = |status, reason, seen: &str| {
        browser.post("/handlers/ms/status", &[("status", status), ("reason", reason), ("seen", seen)])
    };
    let unpaused = seen();
    assert_eq!(
        [post("paused", "first", &unpaused).status, post("paused", "first", &unpaused).status],
        [303; 2]
    );
    shows(&post("paused", "stale", &unpaused), 409, &["The pause was not changed", "value=\"stale\""]);
    let first = seen();
    assert_eq!(post("paused", "second", &first).status, 303);
    shows(&post("active", "", &first), 409, &["The handler was not resumed"]);
    assert_eq!(world.employee.get(HANDLER).body["pause"]["reason"], "second");
    assert_eq!((post("active", "", &seen()).status, world.status()), (303, json!("active")));
}

#[test]
fn a_pause_ends_the_news_that_a_run_has_caught_up() {
    let world = World::new(None);
    world.deploy(json!({}));
    world.run(3, json!({}));
    world.set_time("2026-03-04T05:01:00Z");
    world.collector.report(&manifest(4, "debtors", "failed"));
    world.run(5, json!({}));
    assert_eq!(column(&world.list("findings"), "code"), "catch_up_window");
    world.set_time("2026-03-06T05:01:00Z");
    world.collector.report(&manifest(6, "debtors", "delivered"));
    for status in ["paused", "active"] {
        world.employee.set_status(status).expect(200);
        assert_eq!(column(&world.list("findings"), "code"), "");
    }
}
