use duebridge_config::DesiredState;
use duebridge_control::Settings;
use serde_json::json;

use crate::world::{HANDLER, World, column, description, merged, start};

const STATE: &str = "/api/data-handlers/ms/desired-state";

on_both_databases!(
    leaving_out_the_company_codes_does_not_widen_a_handler,
    three_fields_make_a_draft_that_says_what_it_lacks,
    a_record_can_be_read_edited_and_sent_back,
    a_refused_record_changes_nothing_and_is_not_echoed,
    the_desired_state_is_a_config_whose_tag_follows_the_status,
    handlers_are_listed_newest_first,
);

fn three_fields_make_a_draft_that_says_what_it_lacks(world: World) {
    let body = json!({"name": "Köln <b>", "project": "p", "system": "s", "status": "active", "sap": {"time_zone": "UTC"}});
    let record = world.employee.post("/api/data-handlers", &body).expect(201);
    let id = record["id"].as_str().unwrap();
    assert!(id.starts_with("koeln-b-"), "{id}");
    assert_eq!((&record["status"], &record["revision"]), (&json!("draft"), &json!(1)));
    assert_eq!(record["schedule"], json!({"cron": "0 6 * * *", "time_zone": "UTC"}));
    let problem = world.employee.get(&format!("/api/data-handlers/{id}/desired-state")).expect(409);
    let missing =
        json!(["sap.base_url", "delivery", "secrets.sap", "secrets.loader", "secrets.control_plane"]);
    assert_eq!((&problem["missing"], &record["missing"]), (&missing, &missing));
    assert_eq!(world.employee.put(&format!("/api/data-handlers/{id}"), &record).expect(200), record);
    assert_eq!(world.employee.post("/api/data-handlers", &record).expect(409)["code"], "already_exists");
    assert_eq!(
        world.employee.post("/api/data-handlers", &json!({"name": "n"})).expect(422)["field"],
        "project"
    );
}

fn a_record_can_be_read_edited_and_sent_back(world: World) {
    world.deploy(json!({"retention_days": 30}));
    let read = world.employee.get(HANDLER);
    let mut edit =
        merged(read.body.clone(), json!({"status": "paused", "revision": 77, "retention_days": null}));
    edit["sap"]["page_size"] = json!(100);
    let send = || world.employee.call("PUT", HANDLER, &[("if-match", read.etag())], edit.to_string());
    let record = send().expect(200);
    assert_eq!(
        [&record["status"], &record["revision"], &record["retention_days"]],
        [&json!("active"), &json!(2), &json!(90)]
    );
    assert_eq!(send().expect(412)["code"], "stale_revision");
    world.employee.call("PUT", HANDLER, &[("if-match", "nonsense")], edit.to_string()).expect(412);
    world.employee.call("PUT", HANDLER, &[("if-match", "*")], edit.to_string()).expect(200);

    let events = world.list("events");
    assert_eq!(column(&events, "type"), "record_changed status_changed status_changed created");
    assert_eq!(column(&events, "role"), "employee pipeline pipeline employee");
    assert_eq!(events[0]["fields"], json!(["sap.page_size", "retention_days"]));
    assert_eq!(world.employee.walk(&format!("{HANDLER}/events?limit=3")), events);
}

fn a_refused_record_changes_nothing_and_is_not_echoed(world: World) {
    world.deploy(json!({}));
    let before = world.employee.get(HANDLER).body;
    for (change, field) in [
        (json!({"password": "hunter2"}), "password"),
        (json!({"sap": {"base_url": "https://me:hunter2@sap.example.com"}}), "sap.base_url"),
        (json!({"secrets": {"sap": "{\"password\": \"hunter2\"}"}}), "secrets.sap"),
        (json!({"control_plane_url": "https://me:hunter2@example.com"}), "control_plane_url"),
        (json!({"variant": "hunter2"}), "variant"),
        (json!({"variant": "a\u{0}b"}), "variant"),
        (json!({"variant_version": 2}), "variant_version"),
        (json!({"objects": ["debtors", "hunter2"]}), "objects[1]"),
        (json!({"id": "hunter2"}), "id"),
        (json!({"delivery": null}), "delivery"),
    ] {
        let problem = world.employee.put(HANDLER, &merged(description(), change)).expect(422);
        assert_eq!(problem["field"], field);
        assert!(!problem.to_string().contains("hunter2"), "{problem}");
    }
    world.employee.call("PUT", HANDLER, &[], "{\"name\":").expect(400);
    world.employee.call("PUT", HANDLER, &[], " ".repeat(2 << 20)).expect(413);
    world.employee.put("/api/data-handlers/nobody", &description()).expect(404);
    world.employee.get("/api/data-handlers/a%00b/runs").expect(404);
    assert_eq!(world.employee.get(HANDLER).body, before);
}

fn the_desired_state_is_a_config_whose_tag_follows_the_status(world: World) {
    world.deploy(json!({}));
    let read = world.pipeline.get(STATE);
    assert_eq!(DesiredState::parse(read.text.as_bytes()).unwrap().control_plane_url, Some(world.plane.url()));
    let again = || world.pipeline.call("GET", STATE, &[("if-none-match", read.etag())], "");
    again().expect(304);
    world.employee.set_status("paused").expect(200);
    assert_eq!(again().expect(200)["status"], "paused");

    let proxied = [("host", "control.example.com"), ("x-forwarded-proto", "https")];
    assert_eq!(
        world.pipeline.call("GET", STATE, &proxied, "").body["control_plane_url"],
        "https://control.example.com"
    );
    assert_eq!(world.pipeline.call("GET", STATE, &proxied[..1], "").expect(409)["code"], "no_public_url");
    let public = start(Settings { public_url: Some("https://cp.example.com/".into()), ..world.settings() });
    assert_eq!(world.pipeline.at(&public).get(STATE).body["control_plane_url"], "https://cp.example.com");
}

fn handlers_are_listed_newest_first(world: World) {
    for id in ["b", "e", "a", "d", "c"] {
        world.employee.post("/api/data-handlers", &merged(description(), json!({"id": id}))).expect(201);
    }
    assert_eq!(column(&world.employee.walk("/api/data-handlers?limit=2"), "id"), "c d a e b");
    assert!(world.employee.get("/metrics").text.contains("duebridge_data_handlers{status=\"draft\"} 5"));
}

fn leaving_out_the_company_codes_does_not_widen_a_handler(world: World) {
    world.deploy(json!({"company_codes": ["1000"]}));
    let mut record = world.employee.get(HANDLER).expect(200);
    record.as_object_mut().unwrap().remove("company_codes");
    assert_eq!(world.employee.put(HANDLER, &record).expect(200)["company_codes"], json!(["1000"]));
    record["company_codes"] = json!([]);
    assert_eq!(world.employee.put(HANDLER, &record).expect(200)["company_codes"], json!([]));
}
