//! Forms that are sent twice, late, or over a colleague's change.

use duebridge_control::Actor;
use serde_json::json;

use crate::console::{Browser, deployed, header, shows};
use crate::world::{HANDLER, Reply, World, description, merged};

type Form = Vec<(String, String)>;

/// What a browser would send from the page's main form, with some fields changed or added.
fn filled(page: &Reply, changes: &[(&str, &str)]) -> Form {
    let main = page.text.rsplit("<form").next().unwrap();
    let attribute = |tag: &str, name: &str| {
        let value = tag.split(&format!(" {name}=\"")).nth(1)?.split('"').next()?;
        Some(value.replace("&quot;", "\"").replace("&amp;", "&"))
    };
    let (mut form, mut list) = (Form::new(), String::new());
    for tag in main.split('<').map(|tag| tag.split('>').next().unwrap()) {
        let is_choice = tag.contains("\"checkbox\"") || tag.contains("\"radio\"");
        if tag.starts_with("select") {
            list = attribute(tag, "name").unwrap();
        } else if tag.starts_with("option") && tag.contains(" selected") {
            form.push((list.clone(), attribute(tag, "value").unwrap()));
        } else if tag.starts_with("input") && (!is_choice || tag.contains(" checked")) {
            form.push((attribute(tag, "name").unwrap(), attribute(tag, "value").unwrap_or_default()));
        }
    }
    form.retain(|(name, _)| name != "csrf" && changes.iter().all(|change| change.0 != name));
    form.extend(changes.iter().map(|&(name, value)| (name.into(), value.into())));
    form
}

fn send(browser: &Browser, path: &str, form: &Form) -> Reply {
    browser.post(path, &form.iter().map(|(name, value)| (&**name, &**value)).collect::<Vec<_>>())
}

/// Both halves of a double click, at once.
fn send_twice(browser: &Browser, path: &str, form: &Form) -> [Reply; 2] {
    std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| send(browser, path, form))).map(|it| it.join().unwrap())
    })
}

const SETTINGS: &str = "/handlers/ms/settings";

fn colleague(world: &World, changes: serde_json::Value) {
    world.employee.put(HANDLER, &merged(description(), changes)).expect(200);
}

#[test]
fn changes_to_different_fields_merge_and_the_same_field_needs_consent() {
    let (world, browser) = deployed(json!({}));
    let page = browser.get(SETTINGS);
    colleague(&world, json!({"retention_days": 30}));
    for reply in send_twice(&browser, SETTINGS, &filled(&page, &[("name", "Mine")])) {
        assert!(header(&reply, "location").ends_with("done=saved"));
    }
    let stored = || {
        let record = world.employee.get(HANDLER).expect(200);
        json!([record["name"], record["retention_days"], record["revision"]])
    };
    assert_eq!(stored(), json!(["Mine", 30, 3]));

    let conflict = send(&browser, SETTINGS, &filled(&page, &[("retention_days", "45")]));
    let again = send(&browser, SETTINGS, &filled(&conflict, &[]));
    shows(&again, 422, &["replace their <code>30</code> with <code>45</code>", "value=\"Mine\""]);
    assert_eq!(send(&browser, SETTINGS, &filled(&again, &[("replace", "retention_days=30")])).status, 303);
    assert_eq!(stored(), json!(["Mine", 45, 4]));
}

#[test]
fn a_double_click_makes_one_draft_and_one_token() {
    let (world, browser) = deployed(json!({}));
    for id in ["", "given"] {
        let form = filled(
            &browser.get("/new-handler"),
            &[("id", id), ("name", "A"), ("project", "a"), ("system", "s")],
        );
        let [first, second] = send_twice(&browser, "/new-handler", &form);
        assert_eq!(header(&first, "location"), header(&second, "location"));
    }
    assert_eq!(world.employee.walk("/api/data-handlers?limit=9").len(), 3);

    let issue = |once: &str| {
        let form = vec![("role".into(), "collector".into()), ("once".into(), once.repeat(64))];
        send_twice(&browser, "/handlers/ms/tokens", &form)
            .map(|reply| reply.text.split("<pre>").nth(1).unwrap()[..81].to_owned())
    };
    let ([first, second], [other, _]) = (issue("a"), issue("b"));
    assert!(first == second && first != other);
    let tokens = &world.plane.app().tokens;
    assert!(tokens.authenticate(&first).is_ok());
    assert_eq!(tokens.list(&Actor::operator(), Some("ms")).unwrap().len(), 4);
    assert_eq!(browser.get("/handlers/ms/events").text.matches("Issued the collector token").count(), 2);
}

#[test]
fn a_pin_does_not_carry_over_to_another_variant() {
    let (world, browser) = deployed(json!({"variant_version": 1}));
    world.employee.put("/api/variants/own", &json!({"model": "extends = \"s4-fica\"\n"})).expect(201);
    let refused = send(&browser, SETTINGS, &filled(&browser.get(SETTINGS), &[("variant", "own")]));
    shows(&refused, 422, &["which meant <code>s4-fica</code>"]);
    assert_eq!(send(&browser, SETTINGS, &filled(&refused, &[])).status, 303);
    let record = world.employee.get(HANDLER).expect(200);
    assert_eq!(json!([record["variant"], record["variant_version"]]), json!(["own", null]));

    let page = browser.get(SETTINGS);
    colleague(&world, json!({}));
    shows(
        &send(&browser, SETTINGS, &filled(&page, &[("variant_version", "1")])),
        422,
        &["which meant <code>own</code>"],
    );
}

#[test]
fn a_new_address_is_saved_only_with_the_kind_of_move() {
    let (world, browser) = deployed(json!({}));
    let asked = send(
        &browser,
        SETTINGS,
        &filled(&browser.get(SETTINGS), &[("delivery.url", "https://live.example.com")]),
    );
    shows(&asked, 422, &["Which kind of move is it?", "can still be dunned"]);
    let other = [("moved", "keep"), ("sap.client", "200")];
    assert_eq!(send(&browser, SETTINGS, &filled(&asked, &other)).status, 422);
    assert_eq!(world.employee.get(HANDLER).body["revision"], 1);
    assert_eq!(
        send_twice(&browser, SETTINGS, &filled(&asked, &[("moved", "resend")])).map(|it| it.status),
        [303; 2]
    );
    assert_eq!(browser.get("/handlers/ms/events").text.matches("is another system").count(), 1);
}

#[test]
fn a_form_outlives_its_session() {
    let (world, browser) = deployed(json!({}));
    browser.post("/sign-out", &[]);
    let kept = browser.post("/handlers/ms/status", &[("status", "paused"), ("reason", "SAP upgrade")]);
    shows(&kept, 403, &["The handler was not paused", "Your session had ended"]);
    let again = Browser::signed_in(&world, &world.employee.token).with("sec-fetch-site", "same-origin");
    let form = filled(&kept, &[("csrf", ""), ("sent_again", "1")]);
    assert_eq!(send(&again, "/handlers/ms/status", &form).status, 303);
    assert_eq!(world.employee.get(HANDLER).body["pause"]["reason"], "SAP upgrade");
}

#[test]
fn errors_speak_the_forms_words() {
    let (_world, browser) = deployed(json!({}));
    let typed = [
        ("sap.base_url", "http://sap.example.com"),
        ("variant_version", "0"),
        ("retention_days", "1.5"),
        ("sap.page_size", "-1"),
        ("delivery.method", "sftp"),
    ];
    let reply = send(&browser, SETTINGS, &filled(&browser.get(SETTINGS), &typed));
    let faults = reply.text.split("Nothing was saved").nth(1).unwrap().split("</ul>").next().unwrap();
    assert_eq!(faults.matches("<li>").count(), 5, "{faults}");
    assert!(["allow_http", "null", "u32", "<code>"].iter().all(|word| !faults.contains(word)), "{faults}");

    let page = browser.with("accept", "text/html");
    for path in ["/handler/ms", "/handlers/ms/run", "/sign-out"] {
        shows(&page.get(path), 404, &["has no page at this address"]);
    }
    assert_eq!(header(&page.get("/api/nothing"), "content-type"), "application/problem+json");
}
