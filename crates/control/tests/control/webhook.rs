use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use duebridge_control::{Settings, Webhook};
use duebridge_http_server::Server;
use ring::hmac;
use serde_json::{Value, json};

use crate::world::{HANDLER, World, column, description, eventually, manifest, merged, start};

const KEY: &[u8] = b"twenty-four bytes of key";

on_both_databases!(
    each_change_is_announced_once_through_an_outage_and_a_restart,
    a_message_that_is_refused_for_good_gives_way_to_the_next
);

#[derive(Default)]
struct Receiver {
    up: AtomicBool,
    refused: AtomicUsize,
    taken: Mutex<Vec<String>>,
}

impl Receiver {
    fn take(&self, headers: &HeaderMap, body: &str) -> StatusCode {
        if !self.up.load(Ordering::SeqCst) {
            self.refused.fetch_add(1, Ordering::SeqCst);
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        let [id, time, signature] =
            ["id", "timestamp", "signature"].map(|n| headers[format!("webhook-{n}")].to_str().unwrap());
        let signature = STANDARD.decode(signature.strip_prefix("v1,").unwrap()).unwrap();
        hmac::verify(
            &hmac::Key::new(hmac::HMAC_SHA256, KEY),
            format!("{id}.{time}.{body}").as_bytes(),
            &signature,
        )
        .unwrap();
        let Value::Object(message) = serde_json::from_str(body).unwrap() else { panic!("{body}") };
        let detail = ["to", "code", "fields"].iter().find_map(|name| message["data"].get(name)).unwrap();
        self.taken.lock().unwrap().push(format!("{} {detail}", message["type"]).replace('"', ""));
        StatusCode::NO_CONTENT
    }
}

fn each_change_is_announced_once_through_an_outage_and_a_restart(world: World) {
    let receiver = Arc::new(Receiver::default());
    let shared = receiver.clone();
    let route = post(async move |headers: HeaderMap, body: String| shared.take(&headers, &body));
    let server = Server::start("127.0.0.1:0", Router::new().route("/", route)).unwrap();
    world.deploy(json!({"objects": ["debtors"]}));
    let announcing = |settings| {
        let webhook = Webhook::new(&server.url(), &format!("whsec_{}", STANDARD.encode(KEY))).unwrap();
        start(Settings { webhook: Some(webhook), ..settings })
    };
    let (first, second, third) = (announcing(world.settings()), world.settings(), world.settings());
    let World { plane, clock, folder: _folder, employee, collector, .. } = world;
    drop(plane);

    for day in [2, 2, 3] {
        collector.at(&first).report(&manifest(day, "debtors", "failed"));
    }
    eventually(|| receiver.refused.load(Ordering::SeqCst) > 0);
    assert!(employee.at(&first).get("/metrics").text.contains("duebridge_webhooks_waiting 2"));
    drop(first);

    receiver.up.store(true, Ordering::SeqCst);
    let servers = [announcing(second), announcing(third)];
    collector.at(&servers[0]).report(&manifest(3, "debtors", "delivered"));
    for server in &servers {
        employee
            .at(server)
            .put(HANDLER, &merged(description(), json!({"objects": ["payments"]})))
            .expect(200);
    }
    clock.set("2026-03-04T06:00:00Z".parse().unwrap());
    eventually(|| receiver.taken.lock().unwrap().len() >= 6);
    drop(servers);
    let expected = [
        "status_changed error",
        "finding_appeared run_failed",
        "status_changed active",
        "finding_cleared run_failed",
        "desired_state_changed [objects]",
        "finding_appeared run_overdue",
    ];
    assert_eq!(*receiver.taken.lock().unwrap(), expected);
}

fn a_message_that_is_refused_for_good_gives_way_to_the_next(world: World) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (shared, clock) = (seen.clone(), world.clock.clone());
    let route = post(async move |body: String| {
        let mut seen = shared.lock().unwrap();
        seen.push(serde_json::from_str::<Value>(&body).unwrap());
        match seen.len() {
            // The first refusal comes too early to be final, and a 401 is never final.
            1 | 3 => StatusCode::UNPROCESSABLE_ENTITY,
            2 => {
                clock.set("2026-03-03T04:10:00Z".parse().unwrap());
                StatusCode::UNAUTHORIZED
            }
            _ => StatusCode::NO_CONTENT,
        }
    });
    let server = Server::start("127.0.0.1:0", Router::new().route("/", route)).unwrap();
    world.deploy(json!({"objects": ["debtors"]}));
    let webhook = Webhook::new(&server.url(), str::from_utf8(KEY).unwrap()).unwrap();
    let plane = start(Settings { webhook: Some(webhook), ..world.settings() });
    let has_metric = |line| world.employee.at(&plane).get("/metrics").text.contains(line);

    world.collector.at(&plane).report(&manifest(2, "debtors", "failed"));
    eventually(|| has_metric("duebridge_webhooks_waiting 0"));
    assert_eq!(column(&seen.lock().unwrap(), "type"), "status_changed ".repeat(3) + "finding_appeared");
    assert!(has_metric("duebridge_webhooks_given_up_total 1"));
}
