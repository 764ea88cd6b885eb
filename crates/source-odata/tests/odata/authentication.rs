use std::time::Duration;

use duebridge_source_odata::{Cursor, ErrorKind};

use crate::rig::{EMPTY, Reply, Rig, Seen, assert_says, ids, ok, sap, status};

const TOKEN_URL: &str = "https://logon.example/token";
const OAUTH: &str = r#"{"api_key":"key-5d41402a","token_url":"https://logon.example/token",
    "client_id":"sb-collector","client_secret":"s3cret+/value"}"#;

/// The token service hands out `access-token-1`, `access-token-2` and so on.
fn oauth(mut data: impl FnMut(&Seen) -> Reply + Send + 'static) -> Rig {
    let mut numbers = 1..;
    let answer = move |seen: &Seen| match seen.url.as_str() {
        TOKEN_URL => ok(&format!(
            r#"{{"access_token":"access-token-{}","expires_in":"600"}}"#,
            numbers.next().unwrap()
        )),
        _ => data(seen),
    };
    Rig::with(sap(5), OAUTH, answer).unwrap()
}

fn tokens_used(rig: &Rig) -> Vec<String> {
    let seen = rig.seen();
    seen.iter()
        .filter_map(|seen| Some(seen.header("Authorization")?.strip_prefix("Bearer access-token-")?.into()))
        .collect()
}

#[test]
fn an_api_key_and_a_user_are_sent_together_and_a_refused_password_is_tried_once() {
    let rig = Rig::with(sap(5), r#"{"api_key":" k\n","username":"u","password":"p"}"#, |_| status(401, ""))
        .unwrap();
    assert_says(rig.read(&ids()).unwrap_err(), &["authentication failed", "401"]);
    let [seen] = &rig.seen()[..] else { panic!("a second try could lock the user") };
    assert_eq!((seen.header("APIKey"), seen.header("Authorization")), (Some("k"), Some("Basic dTpw")));
}

#[test]
fn a_token_is_kept_until_shortly_before_it_expires() {
    let rig = oauth(|_| ok(EMPTY));
    for seconds in [0, 500, 50] {
        rig.clock.advance(Duration::from_secs(seconds));
        rig.read(&ids()).unwrap();
    }
    assert_eq!(tokens_used(&rig), ["1", "1", "2"]);
    let request = &rig.seen()[0];
    assert_eq!((request.body.as_str(), request.header("APIKey")), ("grant_type=client_credentials", None));
}

#[test]
fn a_401_renews_the_token_once() {
    let rig =
        oauth(
            |seen| {
                if seen.header("Authorization").unwrap().ends_with('1') { status(401, "") } else { ok(EMPTY) }
            },
        );
    rig.read(&ids()).unwrap();
    assert_eq!(tokens_used(&rig), ["1", "2"]);

    let rig = oauth(|_| status(401, ""));
    assert_eq!(rig.read(&ids()).unwrap_err().kind(), ErrorKind::Authentication);
    assert_eq!(tokens_used(&rig), ["1", "2"]);
}

#[test]
fn a_token_service_that_is_down_at_first_and_wants_the_credentials_in_the_form_is_served() {
    let mut outage = Some(status(503, ""));
    let answer = move |seen: &Seen| match seen.url.as_str() {
        TOKEN_URL if seen.body.contains("client_secret=s3cret%2B%2Fvalue") => {
            ok(r#"{"access_token":"access-token-9"}"#)
        }
        TOKEN_URL => outage.take().unwrap_or(status(401, "")),
        _ => ok(EMPTY),
    };
    let rig = Rig::with(sap(5), OAUTH, answer).unwrap();
    rig.read(&ids()).unwrap();
    assert_eq!(tokens_used(&rig), ["9"]);
}

#[test]
fn what_a_server_echoes_of_the_credentials_reaches_neither_an_error_nor_the_archive() {
    let echo = |seen: &Seen| {
        let message = format!(
            "{:?} {}",
            seen.headers.iter().map(|header| &header.1).skip(1).collect::<Vec<_>>(),
            seen.body
        );
        status(400, &serde_json::json!({"error": {"code": "E", "message": message}}).to_string())
    };
    let refused_token = Rig::with(sap(5), OAUTH, echo).unwrap().read(&ids()).unwrap_err().to_string();
    assert!(refused_token.contains("token_url") && !refused_token.contains("s3cret"), "{refused_token}");
    assert!(!oauth(echo).read(&ids()).unwrap_err().to_string().contains("access-token"));

    let rig = oauth(|_| ok(r#"{"echo":"access-token-1 key-5d41402a","value":[{"Id":"1"}]}"#));
    let page = rig.client.page(&ids(), None, &Cursor::default()).unwrap();
    assert_eq!(page.parts[0].body(), br#"{"value":[{"Id":"1"}]}"#);
}

const BASIC: &str = r#"{"username":"COLLECTIONS","password":"expired-pw"}"#;

#[test]
fn a_value_that_equals_the_users_name_is_archived_as_it_is() {
    let rig = Rig::with(sap(5), BASIC, |_| ok(r#"{"value":[{"Id":"ACME COLLECTIONS"}]}"#)).unwrap();
    let page = rig.client.page(&ids(), None, &Cursor::default()).unwrap();
    assert_eq!(page.parts[0].body(), br#"{"value":[{"Id":"ACME COLLECTIONS"}]}"#);
}

#[test]
fn a_refused_password_is_tried_twice_at_most() {
    let rig = Rig::with(sap(5), BASIC, |_| status(401, "")).unwrap();
    let errors: Vec<_> = (0..6).map(|_| rig.read(&ids()).unwrap_err()).collect();
    assert_eq!((rig.seen().len(), rig.client.failed_logons()), (2, 2));
    assert_says(&errors[5], &["not tried again", "duebridge check"]);
}

#[test]
fn cookies_go_back_until_the_server_drops_them() {
    let mut lines = [
        vec!["SESSION=a1; Path=/; HttpOnly", "far=1; path=/elsewhere", "client=n=100"],
        vec!["SESSION=; Max-Age=0"],
    ]
    .into_iter();
    let rig = Rig::new(5, move |_| {
        let headers = lines.next().into_iter().flatten().map(|line| ("set-cookie".into(), line.into()));
        Ok(duebridge_http_client::Response::new(200, headers.collect(), EMPTY.into()))
    });
    (0..3).for_each(|_| drop(rig.read(&ids()).unwrap()));
    let seen = rig.seen();
    let sent: Vec<_> = seen.iter().map(|seen| seen.header("Cookie")).collect();
    assert_eq!(sent, [None, Some("SESSION=a1; client=n=100"), Some("client=n=100")]);
}

#[test]
fn a_secret_goes_neither_to_another_origin_nor_to_a_plain_text_token_service() {
    let refusal = |secret: &str| Rig::with(sap(5), secret, |_| ok(EMPTY)).err();
    assert!(refusal(r#"{"api_key":"k","origin":"https://SAP.example:443"}"#).is_none());
    assert_says(
        refusal(r#"{"api_key":"k","origin":"https://other.example"}"#).unwrap(),
        &["origin", "sap.example"],
    );
    assert_says(refusal(&OAUTH.replace("https", "http")).unwrap(), &["token_url"]);
}
