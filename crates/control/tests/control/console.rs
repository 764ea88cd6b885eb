//! The console over plain HTTP. What needs a browser is in `tests/browser`.

use duebridge_control::{Actor, NewToken, Role};
use jiff::SignedDuration;
use serde_json::json;
use ureq::http::Request;

use crate::world::{Client, HANDLER, Reply, World, manifest, merged};

on_both_databases!(a_session_ends_with_its_token_or_on_signing_out, a_link_signs_in_once_and_not_late);

pub const PAGES: &[&str] = &[
    "/audit",
    "/",
    "/tokens",
    "/variants",
    "/variants/s4-fica",
    "/variants/s4-fica/versions",
    "/variants/s4-fica/handlers",
    "/variants/s4-fica/model",
    "/handlers/ms",
    "/handlers/ms/runs",
    "/handlers/ms/requests",
    "/variants/s4-fica/rollout",
    "/handlers/ms/settings",
    "/handlers/ms/deploy",
    "/handlers/ms/tokens",
    "/handlers/ms/events",
];
pub const FORMS: &[&str] = &[
    "/import-handler",
    "/handlers/ms/retire",
    "/handlers/ms/delete",
    "/handlers/ms/requests",
    "/variants/s4-fica/rollout",
    "/new-handler",
    "/new-variant",
    "/tokens",
    "/variants/s4-fica/model",
    "/handlers/ms/settings",
    "/handlers/ms/status",
    "/handlers/ms/tokens",
];

#[derive(Clone)]
pub struct Browser {
    url: String,
    headers: Vec<(&'static str, String)>,
    csrf: String,
}

impl Browser {
    pub fn new(world: &World) -> Self {
        Self { url: world.plane.url(), headers: Vec::new(), csrf: String::new() }
    }

    pub fn signed_in(world: &World, token: &str) -> Self {
        let reply = Self::new(world).post("/sign-in", &[("token", token)]);
        let mut browser =
            Self::new(world).with("cookie", header(&reply, "set-cookie").split(';').next().unwrap());
        browser.csrf = browser.get("/").text.split("name=\"csrf\" value=\"").nth(1).unwrap()[..64].into();
        browser
    }

    pub fn with(&self, name: &'static str, value: &str) -> Self {
        Self { headers: [self.headers.clone(), vec![(name, value.into())]].concat(), ..self.clone() }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, ())
    }

    pub fn post(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        let mut form = form_urlencoded::Serializer::new(String::new());
        self.send("POST", path, form.extend_pairs(fields).append_pair("csrf", &self.csrf).finish())
    }

    pub fn download(&self, path: &str) -> Vec<u8> {
        let request =
            ureq::Agent::config_builder().proxy(None).build().new_agent().get(format!("{}{path}", self.url));
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        request.call().unwrap().body_mut().read_to_vec().unwrap()
    }

    fn send(&self, method: &str, path: &str, body: impl ureq::AsSendBody) -> Reply {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let (parts, mut body) =
            agent.build().new_agent().run(request.body(body).unwrap()).unwrap().into_parts();
        Reply {
            status: parts.status.as_u16(),
            headers: parts.headers,
            text: body.read_to_string().unwrap(),
            body: json!(null),
        }
    }
}

pub fn header<'a>(reply: &'a Reply, name: &str) -> &'a str {
    reply.headers[name].to_str().unwrap()
}

#[track_caller]
pub fn shows(reply: &Reply, status: u16, texts: &[&str]) {
    assert_eq!(reply.status, status, "{}", reply.text);
    texts.iter().for_each(|text| assert!(reply.text.contains(text), "no {text:?} in {}", reply.text));
}

pub fn deployed(changes: serde_json::Value) -> (World, Browser) {
    let world = World::new(None);
    world.deploy(changes);
    let browser = Browser::signed_in(&world, &world.employee.token);
    (world, browser)
}

/// The settings form of `ms`, with some fields changed.
pub fn settings<'a>(changes: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
    let mut fields = vec![
        ("revision", "1"),
        ("name", "Musterstadt"),
        ("project", "musterstadt"),
        ("system", "prod"),
        ("objects", "debtors"),
        ("sap.base_url", "https://sap.example.com"),
        ("delivery.url", "https://loader.example.com"),
        ("secrets.sap", "sap"),
        ("secrets.loader", "loader"),
        ("secrets.control_plane", "control-plane"),
    ];
    fields.retain(|field| changes.iter().all(|change| change.0 != field.0));
    [&fields, changes].concat()
}

fn a_session_ends_with_its_token_or_on_signing_out(world: World) {
    let [left, revoked] = [(); 2].map(|()| Browser::signed_in(&world, &world.employee.token));
    left.post("/sign-out", &[]);
    assert_eq!((left.get("/").status, revoked.get("/").status), (303, 200));
    world.plane.app().tokens.revoke(&Actor::operator(), &world.employee.token).unwrap();
    assert_eq!(header(&revoked.get("/tokens"), "location"), "/sign-in?next=%2Ftokens");

    let brief =
        NewToken { expires_at: "2026-03-03T05:00:00Z".parse().ok(), ..NewToken::new(Role::Viewer, None) };
    let token = world.plane.app().tokens.issue(&Actor::operator(), brief).unwrap().secret;
    let reply =
        Browser::new(&world).with("x-forwarded-proto", "https").post("/sign-in", &[("token", &token)]);
    let cookie = header(&reply, "set-cookie");
    assert!(
        cookie.starts_with("__Host-") && cookie.ends_with("Max-Age=3600; HttpOnly; SameSite=Lax; Secure")
    );
    let expiring = Browser::signed_in(&world, &token);
    world.set_time("2026-03-03T05:00:00Z");
    assert_eq!(expiring.get("/").status, 303);
}

fn a_link_signs_in_once_and_not_late(world: World) {
    let (app, stranger) = (world.plane.app(), Browser::new(&world));
    let id = app.tokens.authenticate(&world.employee.token).unwrap().token_id;
    let [link, late] =
        [(); 2].map(|()| app.sessions.sign_in_link(&id, SignedDuration::from_mins(5)).unwrap());
    let as_cookie = format!("duebridge={}", link.split_once('=').unwrap().1);
    assert_eq!(stranger.with("cookie", &as_cookie).get("/").status, 303);
    let reply = stranger.get(&link);
    shows(&stranger.with("cookie", header(&reply, "set-cookie")).get("/"), 200, &["No data handler yet"]);
    shows(&stranger.get(&link), 403, &["has been used or has expired"]);
    world.set_time("2026-03-03T04:05:00Z");
    assert_eq!(stranger.get(&late).status, 403);
}

#[test]
fn only_people_sign_in_and_they_stay_on_this_server() {
    let world = World::new(None);
    for token in ["", "wrong", &world.pipeline.token, &world.collector.token] {
        let reply = Browser::new(&world).post("/sign-in", &[("token", token)]);
        assert!(reply.status == 403 && !reply.headers.contains_key("set-cookie"));
    }
    for (next, lands) in [
        ("/tokens", "/tokens"),
        ("//a.invalid", "/"),
        ("/\\a.invalid", "/"),
        ("/\t/a.invalid", "/"),
        ("https://a.invalid", "/"),
    ] {
        let reply =
            Browser::new(&world).post("/sign-in", &[("token", &world.employee.token), ("next", next)]);
        assert_eq!(header(&reply, "location"), lands);
    }
}

#[test]
fn nothing_changes_for_a_viewer_a_stranger_or_a_form_from_elsewhere() {
    let (world, employee) = deployed(json!({}));
    let viewer = Browser::signed_in(&world, &Client::new(&world.plane, Role::Viewer, None).token);
    let refused = [
        (Browser::new(&world), 403),
        (Browser { csrf: viewer.csrf.clone(), ..employee.clone() }, 403),
        (Browser { csrf: String::new(), ..employee.clone() }, 403),
        (employee.with("sec-fetch-site", "same-site"), 403),
        (employee.with("origin", "https://a.invalid"), 403),
        (viewer.clone(), 403),
    ];
    for (path, (browser, status)) in FORMS.iter().flat_map(|path| refused.iter().map(move |who| (path, who)))
    {
        assert_eq!(
            browser.post(path, &settings(&[("status", "paused"), ("role", "employee")])).status,
            *status,
            "{path}"
        );
    }
    assert_eq!((world.status(), world.list("events").len()), (json!("active"), 3));
    for path in PAGES {
        assert_eq!(Browser::new(&world).get(path).status, 303, "{path}");
        let page = viewer.get(path);
        shows(&page, 200, &["Sign out"]);
        assert!(
            !page.text.contains("primary\"") && !page.text.contains("confirm\""),
            "{path} offers a change"
        );
    }
    assert_eq!(Browser::new(&world).get("/handlers/ms/runs.csv").status, 303);
}

#[test]
fn markup_and_formulas_stay_text() {
    let markup = "\"><i>x";
    let (world, browser) = deployed(json!({"name": markup, "project": markup, "system": markup}));
    let reasons = json!([{"kind": "held", "code": markup, "count": 1, "keys": [markup]}]);
    let changes =
        json!({"run_id": format!("={markup}"), "error": format!(" @A1;+B1 `{markup}`"), "reasons": reasons});
    world.collector.report(&merged(manifest(3, "debtors", "failed"), changes));
    for path in PAGES {
        let page = browser.get(&format!("{path}?q=%22%3E%3Ci%3Ex"));
        assert!(page.status == 200 && !page.text.contains("<i>"), "{path}");
        assert!(
            header(&page, "content-security-policy").starts_with("default-src 'none'; script-src 'self';")
        );
    }
    shows(&browser.get("/handlers/ms/runs"), 200, &["&quot;&gt;&lt;i&gt;x"]);
    shows(&browser.get("/handlers/ms/runs.csv"), 200, &["\r\n\"'=", "\"' @A1;'+B1"]);
}

#[test]
fn runs_are_paged_filtered_and_exported() {
    let (world, _) = deployed(json!({}));
    (3..=19).for_each(|day| world.run(day, json!({})));
    let late = json!({"watermark_from": "2026-03-17T05:00:00Z", "received": u64::MAX});
    world.collector.report(&merged(manifest(20, "debtors", "failed"), late));
    let browser = Browser::signed_in(&world, &world.employee.token);
    let first = browser.get("/handlers/ms/runs");
    shows(&first, 200, &["not reached", ">run-6<", "18,446,744,073,709,551,615"]);
    let older = first.text.split("rel=\"next\" href=\"").nth(1).unwrap().split('"').next().unwrap();
    assert_eq!(browser.get(older).text.matches(">run-").count(), 3);
    let filter = "object=payments&from=2026-03-04&to=2026-03-05";
    assert_eq!(
        browser.get(&format!("/handlers/ms/runs?{filter}")).text.matches("<summary class=\"object").count(),
        2
    );
    assert_eq!(browser.get(&format!("/handlers/ms/runs.csv?{filter}")).text.lines().count(), 3);
    shows(&browser.get("/handlers/ms"), 200, &["A run failed", "Next step", "Rows per run"]);
    for query in ["to=9999-12-31", "from=yesterday", "status=good", "cursor=x"] {
        shows(&browser.get(&format!("/handlers/ms/runs?{query}")), 422, &["That did not work"]);
    }
    shows(&browser.get("/handlers/nobody"), 404, &["There is no such handler"]);
}

#[test]
fn trouble_comes_first_and_search_narrows() {
    let (world, browser) = deployed(json!({"project": "z"}));
    world
        .employee
        .post("/api/data-handlers", &json!({"name": "Aue", "project": "a", "system": "test"}))
        .expect(201);
    let is_first = |text: String| text.find(">Musterstadt<").unwrap() < text.find(">Aue<").unwrap();
    assert!(!is_first(browser.get("/").text));
    let error =
        format!("reading https://sap.example.com/{}Partner failed: logon refused", "long/".repeat(40));
    world.collector.report(&merged(manifest(3, "debtors", "failed"), json!({"error": error})));
    shows(&browser.get("/"), 200, &["reading sap.example.com/…/Partner failed: logon refused"]);
    assert!(is_first(browser.get("/").text));
    for query in ["q=AUE+test", "project=a", "status=draft", "show=undeployed"] {
        shows(&browser.get(&format!("/?{query}")), 200, &[">Aue<", ">1 handler<"]);
    }
}

#[test]
fn a_refused_form_keeps_what_was_typed_except_credentials() {
    let (_world, browser) = deployed(json!({}));
    let typed = [
        ("name", " "),
        ("retention_days", "5.000"),
        ("schedule.cron", "daily"),
        ("secrets.sap", "{\"password\": \"hunter2\"}"),
        ("sap.base_url", "https://me:hunter2@sap.example.com/s4"),
        ("delivery.url", "https://l.example.com/?key=hunter2"),
    ];
    let reply = browser.post("/handlers/ms/settings", &settings(&typed));
    shows(&reply, 422, &["value=\"5.000\"", "value=\"daily\"", "value=\"https://sap.example.com/s4\""]);
    assert_eq!(reply.text.matches("aria-invalid").count(), typed.len());
    assert!(!reply.text.contains("hunter2"));
}

#[test]
fn saving_keeps_what_the_form_lacks_and_notices_a_colleague() {
    let (world, browser) = deployed(json!({"retry": {"attempts": 2}}));
    let typed =
        [("company_codes", "1000; 2000"), ("holidays", "25.12.2026\n2027-01-01"), ("retention_days", "30")];
    assert_eq!(browser.post("/handlers/ms/settings", &settings(&typed)).status, 303);
    let stale = browser.post("/handlers/ms/settings", &settings(&[]));
    shows(&stale, 422, &["changed the same settings meanwhile", "<code>1000, 2000</code>"]);
    let record = world.employee.get(HANDLER).expect(200);
    assert_eq!(
        json!([
            record["company_codes"],
            record["holidays"],
            record["retention_days"],
            record["retry"]["attempts"]
        ]),
        json!([["1000", "2000"], ["2026-12-25", "2027-01-01"], 30, 2])
    );
}

#[test]
fn the_editor_overwrites_nobody_unasked() {
    let (_world, browser) = deployed(json!({}));
    let model = ("model", "extends = \"s4-fica\"\r\n");
    shows(&browser.post("/new-variant", &[("name", "s4-fica"), model]), 422, &["Is taken"]);
    assert_eq!(browser.post("/new-variant", &[("name", "own"), model]).status, 303);
    shows(
        &browser.post("/variants/own/model", &[("newest", "0"), ("model", "# Mine\nextends = \"s4-fica\"")]),
        422,
        &["saved version 1 meanwhile"],
    );
    assert!(
        header(&browser.post("/variants/own/model", &[("newest", "1"), model]), "location")
            .ends_with("done=same")
    );
}
