use serde_json::json;

use crate::console::{Browser, shows};
use crate::world::{HANDLER, World, column, manifest, merged};

on_both_databases!(a_draft_becomes_a_hub_whose_findings_follow_its_reports, a_collector_never_becomes_a_hub);

const REPORT: &str = "/api/data-handlers/ms/hub-report";

fn a_draft_becomes_a_hub_whose_findings_follow_its_reports(world: World) {
    world
        .employee
        .post("/api/data-handlers", &json!({"id": "ms", "name": "n", "project": "p", "system": "s"}))
        .expect(201);
    let now = "2026-03-03T04:00:00Z";
    let reason =
        |kind| json!({"kind": kind, "code": "why", "count": 2, "keys": ["debtors <b>"], "since": now});
    let reasons = ["held", "rejected", "unmappable", "mass_removal"].map(reason);
    let report = json!({
        "pools": [{"name": "customers", "pending_since": now, "set_aside": 3}],
        "targets": [{"pool": "customers", "name": "loader", "error": "no answer", "reasons": reasons}],
    });
    let codes = || column(world.employee.get(HANDLER).expect(200)["findings"].as_array().unwrap(), "code");
    world.collector.post(REPORT, &report).expect(204);
    world.collector.report(&manifest(3, "debtors", "delivered"));
    let standing = "items_set_aside loader_rejections local_rejections";
    assert_eq!(codes(), format!("target_down mass_removal_held {standing} rows_held"));
    assert_eq!(world.status(), "error");
    world.set_time("2026-03-03T05:00:00Z");
    assert_eq!(
        codes(),
        format!("hub_silent target_down mass_removal_held hub_behind {standing} held_too_long")
    );

    let browser = Browser::signed_in(&world, &world.employee.token);
    let page = browser.get("/handlers/ms");
    assert!(
        !["Pause", "Reconcile", "Deploy", "<b>"].iter().any(|word| page.text.contains(word)),
        "{}",
        page.text
    );
    shows(&page, 200, &["The hub is silent", "debtors &lt;b&gt;"]);
    shows(&browser.get("/handlers/ms/settings"), 200, &["This is a hub", "Retire"]);

    world.collector.post(REPORT, &json!({})).expect(204);
    assert_eq!((codes(), world.status()), (String::new(), json!("active")));
    assert_eq!(world.employee.set_status("paused").expect(409)["code"], "is_a_hub");
    world.employee.post(&format!("{HANDLER}/requests"), &json!({"kind": "run"})).expect(409);
    let renamed =
        merged(world.employee.get(HANDLER).expect(200), json!({"name": "Renamed", "is_hub": false}));
    let stored = world.employee.put(HANDLER, &renamed).expect(200);
    assert_eq!(json!([stored["name"], stored["is_hub"], stored["missing"]]), json!(["Renamed", true, []]));
    assert!(!browser.get("/variants/s4-fica/handlers").text.contains("Renamed"));
}

fn a_collector_never_becomes_a_hub(world: World) {
    world.deploy(json!({}));
    assert_eq!(world.collector.post(REPORT, &json!({})).expect(409)["code"], "not_a_hub");
}
