use std::collections::BTreeSet;

use duebridge_control::{Actor, NewToken, Role};
use serde_json::json;

use crate::console::{Browser, FORMS, PAGES};
use crate::world::{Client, HANDLER, World, column, description, manifest};

on_both_databases!(
    each_route_admits_only_its_roles,
    a_token_ends_when_it_expires_or_is_revoked,
    somebody_with_some_projects_reaches_no_other
);

/// Employee, Viewer, and the handler's own Pipeline and Collector.
const ROUTES: &[(&str, &str, &str)] = &[
    ("GET", "/api/data-handlers", "EV"),
    ("POST", "/api/data-handlers", "E"),
    ("GET", "/api/data-handlers/{id}", "EV"),
    ("PUT", "/api/data-handlers/{id}", "E"),
    ("GET", "/api/data-handlers/{id}/desired-state", "EVP"),
    ("POST", "/api/data-handlers/{id}/status", "EP"),
    ("GET", "/api/data-handlers/{id}/mapping", "EVC"),
    ("POST", "/api/data-handlers/{id}/check-in", "C"),
    ("POST", "/api/data-handlers/{id}/hub-report", "C"),
    ("POST", "/api/data-handler-runs", "C"),
    ("GET", "/api/data-handlers/{id}/runs", "EV"),
    ("GET", "/api/data-handlers/{id}/findings", "EV"),
    ("GET", "/api/data-handlers/{id}/events", "EV"),
    ("GET", "/api/events", "EV"),
    ("DELETE", "/api/data-handlers/{id}", "E"),
    ("POST", "/api/data-handlers/{id}/requests", "E"),
    ("GET", "/api/data-handlers/{id}/requests", "EV"),
    ("GET", "/api/data-handlers/{id}/requests/{request}", "EV"),
    ("POST", "/api/data-handlers/{id}/heartbeat", "PC"),
    ("GET", "/api/data-handlers/{id}/heartbeat", "EV"),
    ("POST", "/api/data-handlers/{id}/requests/{request}/result", "C"),
    ("POST", "/api/variants/{name}/rollout", "E"),
    ("GET", "/api/variants", "EV"),
    ("GET", "/api/variants/{name}", "EV"),
    ("PUT", "/api/variants/{name}", "E"),
];

#[test]
fn the_table_of_roles_has_every_route() {
    let mut served = BTreeSet::new();
    let document = World::new(None).employee.get("/api/openapi.json").expect(200);
    for (path, methods) in document["paths"].as_object().unwrap() {
        served
            .extend(methods.as_object().unwrap().keys().map(|method| (method.to_uppercase(), path.clone())));
    }
    assert_eq!(
        served,
        ROUTES.iter().map(|&(method, path, _)| (method.to_owned(), path.to_owned())).collect()
    );
}

fn each_route_admits_only_its_roles(world: World) {
    world.deploy(json!({}));
    let client = |role, handler| Client::new(&world.plane, role, handler);
    let holding = |token: &str| {
        let mut client = world.employee.clone();
        client.token = token.into();
        client
    };
    let callers = [
        ("none", holding(""), 401),
        ("unknown", holding(&format!("{}0", world.employee.token)), 401),
        ("another pipeline", client(Role::Pipeline, Some("other")), 403),
        ("another collector", client(Role::Collector, Some("other")), 403),
        ("V", client(Role::Viewer, None), 403),
        ("C", world.collector.clone(), 403),
        ("E", world.employee.clone(), 403),
        ("P", world.pipeline.clone(), 403),
    ];
    let request = world.employee.post(&format!("{HANDLER}/requests"), &json!({"kind": "run"})).expect(201);
    let state = || {
        ["", "/requests", "/events", "/runs", "/mapping"]
            .map(|part| world.employee.get(&format!("{HANDLER}{part}")).text)
    };
    for &(method, route, admitted) in ROUTES {
        for (who, caller, refusal) in &callers {
            let body = match route.rsplit('/').next().unwrap() {
                "status" => json!({"status": if *who == "P" { "active" } else { "paused" }}),
                "data-handler-runs" => manifest(3, "debtors", "running"),
                "{name}" => json!({"model": "extends = \"s4-fica\"\n"}),
                "check-in" => json!({"run_ids": ["run"], "erased": []}),
                "requests" => json!({"kind": "check"}),
                "heartbeat" => json!({"ready": true}),
                "result" => json!({"status": "done"}),
                "rollout" => json!({"action": "promote", "version": 1}),
                "{id}" => description(),
                _ => json!({"name": "n", "project": "p", "system": "s"}),
            };
            let before = (method != "GET").then(state);
            let reply = caller.call(
                method,
                &route
                    .replace("{id}", "ms")
                    .replace("{name}", "s4-fica")
                    .replace("{request}", request["id"].as_str().unwrap()),
                &[],
                body.to_string(),
            );
            if admitted.contains(who) {
                assert!(
                    reply.status < 300
                        || ["not_a_draft", "not_a_hub"].iter().any(|code| reply.body["code"] == *code),
                    "{who}: {method} {route}: {}",
                    reply.text
                );
            } else {
                assert_eq!(reply.status, *refusal, "{who}: {method} {route}");
                assert!(
                    before.is_none_or(|before| before == state()),
                    "{who}: {method} {route} changed something"
                );
            }
        }
    }
    world.collector.call("PUT", HANDLER, &[], "{").expect(403);
}

fn a_token_ends_when_it_expires_or_is_revoked(world: World) {
    let (app, operator) = (world.plane.app(), Actor::operator());
    let expires_at = "2026-03-04T00:00:00Z".parse().ok();
    let brief =
        app.tokens.issue(&operator, NewToken { expires_at, ..NewToken::new(Role::Viewer, None) }).unwrap();
    let viewer = app.tokens.authenticate(&brief.secret).unwrap();
    assert!(app.tokens.issue(&viewer, NewToken::new(Role::Employee, None)).is_err());
    assert!(app.tokens.revoke(&viewer, &brief.token.id).is_err());
    world.set_time("2026-03-04T00:00:00Z");
    assert!(app.tokens.authenticate(&brief.secret).is_err());
    assert!(app.sessions.sign_in_link(&brief.token.id, jiff::SignedDuration::from_mins(5)).is_err());

    world.employee.get("/api/variants").expect(200);
    app.tokens.revoke(&operator, &world.employee.token).unwrap();
    world.employee.get("/api/variants").expect(401);
    let valid: Vec<_> =
        app.tokens.list(&operator, None).unwrap().iter().map(|token| token.is_valid(app.now())).collect();
    assert_eq!(valid, [false, true, true, false]);
    assert_eq!(app.tokens.list(&operator, Some("ms")).unwrap().len(), 2);

    for (role, handler) in [(Role::Collector, None), (Role::Employee, Some("ms"))] {
        assert!(app.tokens.issue(&operator, NewToken::new(role, handler)).is_err());
    }
}

fn somebody_with_some_projects_reaches_no_other(world: World) {
    world.deploy(json!({}));
    let (app, operator) = (world.plane.app(), Actor::operator());
    let new = NewToken { projects: Some(vec!["aue".into()]), ..NewToken::new(Role::Employee, None) };
    let mut limited = world.employee.clone();
    limited.token = app.tokens.issue(&operator, new).unwrap().secret;
    for &(method, route, _) in ROUTES.iter().filter(|(method, route, _)| {
        route.contains("{id}") || *route == "/api/events" || (route.contains("variants") && *method != "GET")
    }) {
        let path = route.replace("{id}", "ms").replace("{name}", "s4-fica");
        assert_eq!(limited.call(method, &path, &[], "{}").status, 403, "{method} {route}");
    }
    let draft = |project: &str| json!({"id": "own", "name": "Own", "project": project, "system": "s"});
    assert_eq!(limited.post("/api/data-handlers", &draft("musterstadt")).expect(422)["field"], "project");
    limited.post("/api/data-handlers", &draft("aue")).expect(201);
    limited.put("/api/data-handlers/own", &draft("aue")).expect(200);
    let request = limited.post("/api/data-handlers/own/requests", &json!({"kind": "check"}));
    assert_eq!(request.expect(409)["code"], "not_deployed");
    limited.put("/api/data-handlers/own", &draft("musterstadt")).expect(422);
    assert_eq!(column(&limited.walk("/api/data-handlers?limit=1"), "id"), "own");
    assert_eq!(
        column(limited.get("/api/variants/s4-fica").expect(200)["used_by"].as_array().unwrap(), "id"),
        "own"
    );

    let actor = app.tokens.authenticate(&limited.token).unwrap();
    for (role, handler, is_issued) in [
        (Role::Employee, None, false),
        (Role::Viewer, None, false),
        (Role::Collector, Some("ms"), false),
        (Role::Collector, Some("own"), true),
    ] {
        assert_eq!(app.tokens.issue(&actor, NewToken::new(role, handler)).is_ok(), is_issued);
    }
    assert!(app.tokens.revoke(&actor, &world.collector.token).is_err());
    assert_eq!(app.tokens.list(&actor, None).unwrap().len(), 1);

    let browser = Browser::signed_in(&world, &limited.token);
    for path in PAGES.iter().chain(&["/handlers/ms/runs.xlsx"]) {
        let page = browser.get(path);
        assert_eq!(page.status == 403, path.starts_with("/handlers/ms") || *path == "/audit", "{path}");
        assert!(
            !page.text.to_lowercase().contains("musterstadt") && !page.text.contains("/handlers/ms"),
            "{path}"
        );
    }
    for path in FORMS.iter().filter(|path| !path.ends_with("-handler")) {
        assert_eq!(browser.post(path, &[]).status, 403, "{path}");
    }
    assert_eq!(browser.post("/handlers/own/delete", &[]).status, 303);
}
