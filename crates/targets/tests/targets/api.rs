use duebridge_config::{Delivery, Retry};
use duebridge_engine::target::{Answer, Batch, Format, Rejection, Shape, Target};
use duebridge_http_client::TransportError;
use duebridge_secrets::LoaderSecret;
use duebridge_targets::{ApiFormat, ApiTarget};
use serde_json::json;

use duebridge_testkit::script::{Reply, Script, assert_says, clock, reset};

const ACCEPTED: Reply = Ok((200, r#"{"accepted":2,"rejected":[]}"#));
const BATCH: Batch<'_> = Batch::new("open_items", 1, "k1", 2, b"BODY");

fn usual() -> Delivery {
    Delivery { url: "https://loader.example/v1/".into(), ..Delivery::default() }
}

fn other() -> Delivery {
    let api = json!({
        "path": "/import?type={object}", "auth_header": "X-Key", "auth_prefix": "", "idempotency_header": "X-Once",
        "object_names": {"open_items": "invoices"},
        "names": {"rows": "data", "id": "ref", "deleted": "gone", "accepted": "result.ok", "rejected": "errors",
                  "rejected_id": "ref", "code": "type", "message": "text"},
    });
    Delivery { api: serde_json::from_value(api).unwrap(), ..usual() }
}

fn send(delivery: &Delivery, replies: &[Reply]) -> (Answer, Vec<String>) {
    let (script, secret) =
        (Script::new(replies), LoaderSecret::parse("loader", r#"{"token":"token-4711"}"#).unwrap());
    let target = ApiTarget::new(delivery, &Retry::default(), secret, script.clone(), clock()).unwrap();
    (target.send(&BATCH), script.seen())
}

fn rejection(id: &str, code: &str, message: &str) -> Rejection {
    Rejection { id: id.into(), code: code.into(), message: message.into() }
}

#[test]
fn a_batch_is_written_under_the_configured_names() {
    let body = |delivery: Delivery| {
        let (format, shape) =
            (ApiFormat::new(&delivery.api), Shape { object: "o".into(), columns: Vec::new() });
        let framing = format.framing(&shape);
        let rows =
            [r#"{"id":"1","n":{"id":"x","deleted":true}}"#, r#"{"id":"\"2","deleted":true}"#].map(|row| {
                let mut out = Vec::new();
                format.encode(&shape, row.as_bytes(), &mut out);
                out
            });
        String::from_utf8([framing.head, rows.join(&framing.separator[..]), framing.tail].concat()).unwrap()
    };
    assert_eq!(
        body(usual()),
        r#"{"rows":[{"id":"1","n":{"id":"x","deleted":true}},{"id":"\"2","deleted":true}]}"#
    );
    assert_eq!(
        body(other()),
        r#"{"data":[{"ref":"1","n":{"id":"x","deleted":true}},{"ref":"\"2","gone":true}]}"#
    );
}

#[test]
fn the_path_the_headers_and_the_replys_names_are_settings() {
    let reply = r#"{"accepted":1,"rejected":[{"id":"7","code":"unknown_debtor","message":"m"}]}"#;
    let expected = Answer::Accepted { accepted: 1, rejected: vec![rejection("7", "unknown_debtor", "m")] };
    let (answer, seen) = send(&usual(), &[Ok((200, reply))]);
    assert_eq!(answer, expected);
    assert_says(
        &seen[0],
        &[
            "Post https://loader.example/v1/batches/open_items\n",
            "Authorization: Bearer token-4711\n",
            "Idempotency-Key: \"k1\"\n",
            "\nBODY",
        ],
    );

    let reply = r#"{"result":{"ok":1},"errors":[{"ref":7,"type":"unknown_debtor","text":"m"}]}"#;
    let (answer, seen) = send(&other(), &[Ok((201, reply))]);
    assert_eq!(answer, expected);
    assert_says(&seen[0], &["/v1/import?type=invoices\n", "X-Key: token-4711\n", "X-Once: \"k1\"\n"]);
}

#[test]
fn each_status_has_its_answer_and_its_number_of_attempts() {
    let cases: [(&[u16], &str, usize); 6] = [
        (&[400, 413, 422], "Refused", 1),
        (&[301, 401, 405], "Unavailable", 1),
        (&[429, 503], "Unavailable", 6),
        (&[403, 404], "ServerError", 1),
        (&[408, 409, 500, 502, 504], "ServerError", 6),
        (&[200, 204], "Unaccounted", 1),
    ];
    for (statuses, kind, attempts) in cases {
        for &status in statuses {
            let (answer, seen) = send(&usual(), &[Ok((status, "Erika Mustermann"))]);
            let answer = format!("{answer:?}");
            assert!(answer.starts_with(kind) && seen.len() == attempts, "{status}: {answer}");
            assert_eq!(answer.contains("Erika"), kind == "Refused", "{answer}");
        }
    }
}

#[test]
fn a_retry_has_the_same_key_and_bytes() {
    let (answer, seen) = send(&usual(), &[Ok((503, "")), Ok((200, r#"{"accepted":"#)), reset(), ACCEPTED]);
    assert_eq!(answer, Answer::Accepted { accepted: 2, rejected: Vec::new() });
    assert!(seen[..3].iter().all(|request| *request == seen[0]));
    assert_eq!(seen[3], seen[0].replace("BODY", "Expect: 100-continue\nConnection: close\nBODY"));
}

#[test]
fn a_500_among_outages_does_not_condemn_the_batch() {
    assert!(matches!(send(&usual(), &[Ok((503, "")), Ok((500, ""))]).0, Answer::Unavailable { .. }));
    let (answer, seen) = send(&usual(), &[Err(TransportError::Permanent("certificate".into()))]);
    assert!(matches!(answer, Answer::Unavailable { .. }) && seen.len() == 1);
}

#[test]
fn a_reply_that_does_not_name_its_rows_is_unaccounted() {
    for reply in
        ["{}", r#"{"accepted":-1}"#, r#"{"accepted":1,"rejected":1}"#, r#"{"accepted":1,"rejected":[{}]}"#]
    {
        let Answer::Unaccounted { error } = send(&usual(), &[Ok((200, reply))]).0 else { panic!("{reply}") };
        assert_says(error, &["delivery.api.names"]);
    }
}

#[test]
fn free_text_never_becomes_a_code_and_the_token_never_a_message() {
    let reply = r#"{"accepted":0,"rejected":[{"id":"1","code":"Erika has no city","message":"m"},
        {"id":"2","code":"token-4711","message":"got token-4711"}]}"#;
    let rejected = vec![
        rejection("1", "rejected", "Erika has no city: m"),
        rejection("2", "rejected", "[redacted]: got [redacted]"),
    ];
    assert_eq!(send(&usual(), &[Ok((200, reply))]).0, Answer::Accepted { accepted: 0, rejected });
    let refused = Answer::Refused { code: "http_413".into(), message: "no [redacted]".into() };
    assert_eq!(send(&usual(), &[Ok((413, "no token-4711"))]).0, refused);
}

#[test]
fn a_secret_without_a_token_or_for_another_origin_makes_no_target() {
    for (json, words) in [
        ("{}", "lacks `token`"),
        (r#"{"username":"u"}"#, "lacks `password`"),
        (r#"{"token":"t","origin":"https://a.example"}"#, "origin"),
    ] {
        let secret = LoaderSecret::parse("loader", json).unwrap();
        assert_says(
            ApiTarget::new(&usual(), &Retry::default(), secret, Script::new(&[]), clock()).err().unwrap(),
            &[words],
        );
    }
}
