use std::io::Read;
use std::time::Duration;

use duebridge_sandbox::{Answer, Effect, Fault, Sandbox, Violation};
use serde_json::{Value, json};

use crate::client::*;

fn two_debtors() -> Value {
    json!([{"id": "1", "name": "A"}, {"id": "2", "name": "B"}])
}

#[test]
fn a_fault_strikes_before_or_after_the_batch_takes_effect() {
    for (effect, status, stored) in [
        (Effect::Status(503), Some(503), 0),
        (Effect::StatusAfter(500), Some(500), 2),
        (Effect::RetryAfter(7), Some(429), 0),
        (Effect::NoAnswer, None, 0),
        (Effect::NoAnswerAfter, None, 2),
        (Effect::CutBody, None, 2),
        (Effect::LogonPage, Some(200), 0),
        (Effect::RejectRow("2".into()), Some(200), 1),
        (Effect::FailOnRow { id: "2".into(), status: 400 }, Some(400), 0),
        (Effect::FailOnRow { id: "3".into(), status: 400 }, Some(200), 2),
    ] {
        let mut sandbox = empty();
        sandbox.faults.add(Fault::loader(effect.clone()));
        let reply = try_post(&mut sandbox, "debtors", "a", two_debtors()).reply();
        assert_eq!(
            (reply.map(|reply| reply.status), sandbox.loader.count("debtors")),
            (status, stored),
            "{effect:?}"
        );
    }
}

#[test]
fn a_fault_picks_its_requests_by_side_object_and_count() {
    let mut sandbox = seeded(1, 20);
    sandbox.faults.add(Fault::loader(Effect::Status(401)));
    sandbox.faults.add(Fault::sap(Effect::Status(503)).on("BPItem").nth(2));
    sandbox.faults.add(Fault::sap(Effect::SpikeArrest(500)).on("BPItem").after(1).times(2));
    let statuses =
        [ITEMS, PARTNERS, ITEMS, ITEMS, ITEMS, ITEMS].map(|path| get(&mut sandbox, path, "").status);
    assert_eq!(statuses, [200, 200, 503, 500, 500, 200]);
    assert_eq!(json!(sandbox.faults.fired()), json!({"spike_arrest": 2, "status": 1}));

    assert_eq!([(); 2].map(|()| post(&mut sandbox, "debtors", json!([])).status), [401, 401]);
    sandbox.faults.clear();
    assert_eq!(post(&mut sandbox, "debtors", json!([])).status, 200);
}

#[test]
fn latency_comes_on_top_of_another_fault() {
    let mut sandbox = empty();
    sandbox.faults.add(Fault::sap(Effect::NoAnswer));
    sandbox.faults.add(Fault::sap(Effect::Latency(200)));
    let outcome = try_get(&mut sandbox, ITEMS, "");
    assert_eq!((outcome.delay, outcome.answer), (Duration::from_millis(200), Answer::None));
}

#[test]
fn a_miscounted_reply_is_what_its_key_answers_ever_after() {
    let mut sandbox = empty();
    sandbox.faults.add(Fault::loader(Effect::Miscount).once());
    for _ in 0..2 {
        let reply = try_post(&mut sandbox, "debtors", "a", two_debtors()).reply().unwrap();
        assert_eq!(body(&reply), json!({"accepted": 1, "rejected": []}));
    }
}

#[test]
fn a_reused_key_is_noticed_even_if_its_first_request_was_lost() {
    let mut sandbox = empty();
    sandbox.faults.add(Fault::loader(Effect::NoAnswer));
    try_post(&mut sandbox, "debtors", "a", two_debtors());
    try_post(&mut sandbox, "debtors", "a", json!([]));
    assert_eq!(sandbox.loader.violations()[0].violation, Violation::KeyReused);
}

#[test]
fn both_sides_can_echo_their_credentials() {
    let mut sandbox = empty();
    sandbox.faults.add(Fault::sap(Effect::EchoCredentials(403)));
    sandbox.faults.add(Fault::loader(Effect::EchoCredentials(401)));
    for reply in [get(&mut sandbox, ITEMS, ""), post(&mut sandbox, "debtors", json!([]))] {
        let text = String::from_utf8(reply.body).unwrap();
        assert!(Sandbox::secret_values().iter().any(|secret| text.contains(secret)), "{text}");
    }
}

#[test]
fn a_body_can_come_packed_unasked_or_only_half() {
    let mut sandbox = seeded(1, 20);
    let plain = get(&mut sandbox, ITEMS, "").body;
    sandbox.faults.add(Fault::sap(Effect::Gzip).once());
    sandbox.faults.add(Fault::sap(Effect::HalfBody).once());

    let (packed, mut unpacked) = (get(&mut sandbox, ITEMS, ""), Vec::new());
    flate2::read::GzDecoder::new(packed.body.as_slice()).read_to_end(&mut unpacked).unwrap();
    assert_eq!((packed.header("content-encoding"), &unpacked), (Some("gzip"), &plain));
    assert_eq!(get(&mut sandbox, ITEMS, "").body, plain[..plain.len() / 2]);
}
