use std::io::{Read, Write};
use std::net::TcpStream;

use duebridge_sandbox::{Effect, Fault, Server, real_today};
use serde_json::{Value, json};

use crate::client::*;

fn call(server: &Server, method: &str, path: &str, body: Value) -> (u16, Value) {
    let agent: ureq::Agent =
        ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
    let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", server.origin()));
    let mut reply = agent
        .run(request.body(if body.is_null() { String::new() } else { body.to_string() }).unwrap())
        .unwrap();
    (reply.status().as_u16(), serde_json::from_str(&reply.body_mut().read_to_string().unwrap()).unwrap())
}

fn admin(server: &Server, method: &str, route: &str, body: Value) -> Value {
    let (status, reply) = call(server, method, &format!("/sandbox/{route}"), body);
    assert_eq!(status, 200, "{reply}");
    reply
}

/// All that the server sends before it closes the connection.
fn wire(server: &Server) -> String {
    let mut stream = TcpStream::connect(server.origin().strip_prefix("http://").unwrap()).unwrap();
    stream
        .write_all(format!("GET {ITEMS} HTTP/1.1\r\nHost: sandbox\r\nConnection: close\r\n\r\n").as_bytes())
        .unwrap();
    let mut received = Vec::new();
    stream.read_to_end(&mut received).unwrap();
    String::from_utf8_lossy(&received).into_owned()
}

#[test]
fn lost_and_cut_answers_really_break_the_connection() {
    let server = Server::start(seeded(1, 20)).unwrap();
    server.lock().sap.options.api_key = false;
    server.lock().faults.add(Fault::sap(Effect::NoAnswer).once());
    server.lock().faults.add(Fault::sap(Effect::CutBody).once());

    let [lost, cut, whole] = [(); 3].map(|()| wire(&server));
    let ((cut_head, half), (_, all)) =
        (cut.split_once("\r\n\r\n").unwrap(), whole.split_once("\r\n\r\n").unwrap());
    assert_eq!(lost, "");
    assert!(cut_head.contains(&format!("content-length: {}", all.len())));
    assert!(!half.is_empty() && half.len() < all.len());
}

#[test]
fn a_script_advances_days_and_compares_both_sides_over_http() {
    let server = Server::start(seeded(1, 100)).unwrap();
    assert_eq!(call(&server, "GET", "/healthz", Value::Null).0, 200);
    deliver(&mut server.lock(), &["1000"]);
    assert_eq!(admin(&server, "GET", "diff?company_codes=1000", Value::Null)["equal"], true);
    assert_eq!(admin(&server, "GET", "totals?company_codes=1000", Value::Null)["equal"], true);
    assert_eq!(admin(&server, "GET", "totals", Value::Null)["equal"], false);
    assert_eq!(
        admin(&server, "GET", "loader/payments", Value::Null),
        admin(&server, "GET", "expected?company_codes=1000", Value::Null)["payments"]
    );
    assert_eq!(admin(&server, "GET", "loader", Value::Null)["batches"][4]["object"], "installment_plans");

    assert_eq!(
        admin(&server, "POST", "advance", json!({"days": 3, "invisible": true}))["today"],
        "2026-03-19"
    );
    assert_eq!(admin(&server, "GET", "diff?company_codes=1000", Value::Null)["equal"], false);
}

#[test]
fn on_the_real_clock_advancing_books_on_today() {
    let mut sandbox = seeded(1, 100);
    sandbox.follows_clock = true;
    let (server, before) = (Server::start(sandbox).unwrap(), real_today());
    let advanced = admin(&server, "POST", "advance", json!({"days": 30}));
    assert!((before..=real_today()).contains(&advanced["today"].as_str().unwrap().parse().unwrap()));
    assert!(advanced["events"]["invoice"].as_u64().unwrap() > 30);
}

#[test]
fn a_day_can_have_a_chosen_number_of_events() {
    let server = Server::start(seeded(1, 100)).unwrap();
    let advanced = admin(&server, "POST", "advance", json!({"events": 500}));
    let booked: u64 = advanced["events"].as_object().unwrap().values().filter_map(Value::as_u64).sum();
    assert!((400..=500).contains(&booked), "{booked}");
}

#[test]
fn faults_and_settings_are_scripted_over_http() {
    let server = Server::start(seeded(1, 20)).unwrap();
    let items = || call(&server, "GET", ITEMS, Value::Null);
    assert_eq!(items().0, 401);
    admin(&server, "PUT", "settings", json!({"sap": {"api_key": false}}));
    admin(
        &server,
        "POST",
        "faults",
        json!({"side": "sap", "effect": {"status": 503}, "object": "BPItem", "skip": 1}),
    );
    assert_eq!([items().0, items().0], [200, 503]);
    assert_eq!(
        admin(&server, "DELETE", "faults", Value::Null),
        json!({"pending": [], "fired": {"status": 1}})
    );

    let all = items().1;
    admin(&server, "PUT", "hidden/1000", Value::Null);
    assert_ne!(items().1, all);
    admin(&server, "DELETE", "hidden/1000", Value::Null);
    assert_eq!(items().1, all);
}

#[test]
fn a_mistaken_admin_request_names_the_mistake() {
    let server = Server::start(empty()).unwrap();
    for (method, route, body, cause) in [
        ("POST", "advance", json!({"day": 1}), "unknown field `day`"),
        ("POST", "advance", json!({"days": 1_000_000}), "from 1 to"),
        ("POST", "advance", json!({"events": u64::MAX}), "at most"),
        ("POST", "advance?days=2", Value::Null, "JSON body"),
        ("POST", "faults", json!({"side": "sap", "effect": "explode"}), "expected one of"),
        ("POST", "faults", json!({"side": "sap", "effect": {"status": 42}}), "200 to 599"),
        ("POST", "faults", json!({"side": "sap", "effect": "miscount"}), "loader"),
        ("POST", "faults", json!({"side": "sap", "effect": "no_answer", "object": "debtors"}), "BPItem"),
        ("PUT", "settings", json!({"loader": {"envelope": {"path": "x"}}}), "{object}"),
        ("GET", "loader/debitors", Value::Null, "no such route"),
    ] {
        let (status, reply) = call(&server, method, &format!("/sandbox/{route}"), body);
        assert!(status >= 400 && reply["message"].as_str().unwrap().contains(cause), "{route}: {reply}");
    }
}
