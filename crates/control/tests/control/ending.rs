//! Importing, deleting and retiring, and the events of tokens.

use duebridge_control::{Actor, Error, NewToken, Role};
use serde_json::json;

use crate::console::{Browser, deployed, shows};
use crate::world::{HANDLER, World, column, description, manifest, merged};

on_both_databases!(
    a_deleted_draft_leaves_nothing_to_inherit,
    a_retired_handler_keeps_its_history_and_nothing_else
);

const FILE: &str = r#"
id = "aue"
variant_version = 1
company_codes = ["1000"]
control_plane_url = "https://old.example.com"
retry.attempts = 2
sap.base_url = "https://sap.example.com"
"#;

fn a_deleted_draft_leaves_nothing_to_inherit(world: World) {
    world.employee.post("/api/data-handlers", &description()).expect(201);
    world.collector.report(&manifest(3, "debtors", "failed"));
    world.employee.set_status("retired").expect(409);
    world.employee.call("DELETE", HANDLER, &[], "").expect(204);
    world.employee.call("DELETE", HANDLER, &[], "").expect(404);
    world.employee.post("/api/data-handlers", &description()).expect(201);
    world.pipeline.get(&format!("{HANDLER}/desired-state")).expect(401);
    assert_eq!((column(&world.list("events"), "type").as_str(), world.list("runs").len()), ("created", 0));
    assert_eq!(
        column(&world.employee.walk("/api/events?limit=2"), "type"),
        "draft_deleted token_revoked token_revoked token_issued token_issued token_issued"
    );
}

fn a_retired_handler_keeps_its_history_and_nothing_else(world: World) {
    world.deploy(json!({}));
    world.collector.report(&manifest(3, "debtors", "failed"));
    assert_eq!(world.employee.call("DELETE", HANDLER, &[], "").expect(409)["code"], "not_a_draft");
    world.pipeline.set_status("retired").expect(409);
    let retired = world.employee.set_status("retired").expect(200);
    assert_eq!((&retired["status"], &retired["findings"]), (&json!("retired"), &json!([])));

    world.collector.get(&format!("{HANDLER}/mapping")).expect(401);
    world.pipeline.get(&format!("{HANDLER}/desired-state")).expect(401);
    let token =
        world.plane.app().tokens.issue(&Actor::operator(), NewToken::new(Role::Collector, Some("ms")));
    assert!(matches!(token, Err(Error::Retired)));
    for status in ["active", "paused"] {
        world.employee.set_status(status).expect(409);
    }
    assert_eq!(world.employee.put(HANDLER, &description()).expect(409)["code"], "retired");
    // A collector of 0.1.0 knows no `retired`.
    for document in ["desired-state", "mapping"] {
        assert_eq!(world.employee.get(&format!("{HANDLER}/{document}")).expect(200)["status"], "paused");
    }
    assert_eq!(world.list("runs").len(), 1);
    assert!(column(&world.list("events"), "type").starts_with("token_revoked token_revoked status_changed"));

    let browser = Browser::signed_in(&world, &world.employee.token);
    shows(&browser.get("/"), 200, &[">0 handlers<", "1 retired"]);
    shows(&browser.get("/?status=retired"), 200, &[">Musterstadt<"]);
}

#[test]
fn a_handlers_file_becomes_a_draft() {
    let (world, browser) = deployed(json!({}));
    shows(
        &browser.post("/import-handler", &[("file", FILE)]),
        422,
        &["Nothing was imported", "retry.attempts = 2"],
    );
    shows(&browser.post("/import-handler", &[("file", "id = ")]), 422, &["Line 1"]);
    shows(
        &browser.post("/import-handler", &[("file", "name = 'M\u{fffd}nster'")]),
        422,
        &["save the file as UTF-8"],
    );
    let form = [("file", FILE), ("name", "Aue"), ("project", "aue"), ("system", "prod")];
    assert_eq!([(); 2].map(|()| browser.post("/import-handler", &form).status), [303, 303]);
    let draft = world.employee.get("/api/data-handlers/aue").expect(200);
    assert_eq!(
        json!([
            draft["status"],
            draft["company_codes"],
            draft["retry"]["attempts"],
            draft["control_plane_url"]
        ]),
        json!(["draft", ["1000"], 2, null])
    );
    let file = format!("name = 'B'\nproject = 'b'\nsystem = 's'{}", FILE.replace("aue", "b"));
    let created =
        world.employee.call("POST", "/api/data-handlers", &[("content-type", "application/toml")], file);
    assert_eq!(created.expect(201)["id"], "b");
}

#[test]
fn no_text_that_viewers_read_takes_a_token() {
    let (world, browser) = deployed(json!({}));
    let token = &world.collector.token;
    let secrets = |name: &str| json!({"secrets": {"sap": "sap", "loader": "loader", "control_plane": name}});
    for (changes, field) in
        [(secrets(token), "secrets.control_plane"), (json!({"name": format!("a {token}")}), "name")]
    {
        let reply = world.employee.put(HANDLER, &merged(description(), changes));
        assert!(!reply.text.contains(token));
        assert_eq!(reply.expect(422)["field"], field);
    }
    world.employee.put(HANDLER, &merged(description(), secrets("dbt_cloud"))).expect(200);
    for (path, form) in [
        ("/new-handler", [("secrets.sap", token.as_str()), ("name", token)]),
        ("/handlers/ms/status", [("status", "paused"), ("reason", token)]),
        ("/tokens", [("role", "viewer"), ("name", token)]),
    ] {
        let reply = browser.post(path, &form);
        shows(&reply, 422, &["olds a token of this control plane"]);
        assert!(!reply.text.contains(token), "{path}");
    }
}
