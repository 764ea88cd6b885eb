use duebridge_config::Sap;
use duebridge_http_client::{Response, TransportError};
use duebridge_source_odata::{ErrorKind, Paging};
use jiff::SignedDuration;

use crate::rig::{EMPTY, Rig, assert_says, ids, ok, sap, status};
use crate::service::{Service, items, table};

const ONE: &str = r#"{"value":[{"Id":"1"}]}"#;
const TOO_BIG: &str = r#"{"fault":"{\"faultstring\":\"Body buffer overflow\",\"detail\":{\"errorcode\":\"protocol.http.TooBigBody\"}}"}"#;

fn fault(code: &str) -> String {
    format!(r#"{{"fault":{{"detail":{{"errorcode":"{code}"}}}}}}"#)
}

fn waited(rig: &Rig) -> SignedDuration {
    rig.seen()[1].at.duration_since(rig.seen()[0].at)
}

#[test]
fn a_logon_page_with_status_200_is_a_failure_that_names_authentication() {
    for page in
        [&b"<!DOCTYPE html><html><head><title>Logon</title>"[..], b"\r\n<HTML><TITLE>Logon</TITLE>gepr\xFCft"]
    {
        let rig = Rig::new(5, move |_| Ok(Response::new(200, Vec::new(), page.into())));
        for error in [rig.read(&ids()).unwrap_err(), rig.client.metadata(&ids()).unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::Authentication);
            assert_says(error, &["authentication", "logon page", "secret"]);
        }
        assert_eq!(rig.seen().len(), 2);
    }
}

#[test]
fn a_success_without_a_list_of_rows_is_never_zero_rows() {
    let error_after_rows = r#"{"value":[{"Id":"1"}],"error":{"code":"X","message":"stopped"}}"#;
    for body in [
        "{}",
        "[]",
        "OK",
        r#"{"d":{"EntitySets":["Things"]}}"#,
        r#"{"value":null}"#,
        "<feed/>",
        error_after_rows,
    ] {
        assert_eq!(Rig::replying([ok(body)]).read(&ids()).unwrap_err().kind(), ErrorKind::Reply, "{body}");
    }
}

#[test]
fn passing_trouble_is_waited_out_and_the_same_page_read_again() {
    for trouble in [
        status(500, &fault("policies.ratelimit.SpikeArrestViolation")),
        status(429, &fault("policies.ratelimit.QuotaViolation")),
        status(503, "<html>down</html>"),
        status(502, ""),
        status(500, ""),
        ok(&ONE[..15]),
        ok(""),
        Err(TransportError::Transient("reset".into())),
    ] {
        let rig = Rig::replying([trouble, ok(ONE)]);
        assert_eq!(rig.read(&ids()).unwrap(), [["1"]]);
        assert_eq!(rig.seen()[0].url, rig.seen()[1].url);
        assert!(waited(&rig) >= SignedDuration::from_millis(500));
    }
}

#[test]
fn retry_after_is_honoured_and_the_attempts_are_bounded() {
    let rig = Rig::new(5, |_| Ok(Response::new(429, vec![("retry-after".into(), "7".into())], vec![])));
    assert_says(rig.read(&ids()).unwrap_err(), &["after 6 attempts", "sap.max_requests_per_second"]);
    assert_eq!((rig.seen().len(), waited(&rig)), (6, SignedDuration::from_secs(7)));
}

#[test]
fn a_page_that_is_too_large_or_too_slow_is_halved_and_stays_so() {
    for trouble in [
        status(500, TOO_BIG),
        status(502, &fault("protocol.http.TooBigBody")),
        status(504, &fault("messaging.adaptors.http.flow.GatewayTimeout")),
        status(504, ""),
        Err(TransportError::TooLarge("large".into())),
        Err(TransportError::TimedOut("slow".into())),
    ] {
        let rig = Rig::replying([trouble, ok(ONE)]);
        assert_eq!(rig.read(&ids()).unwrap(), [["1"]]);
        assert_eq!(
            rig.seen().iter().map(|seen| seen.number("$top").unwrap()).collect::<Vec<_>>(),
            [5000, 2500, 2500, 1]
        );
    }
}

#[test]
fn halving_needs_no_attempts_and_ends_at_one_row() {
    let service = Service { rows: table([2; 10]), ..Service::default() };
    let rows = service.rows.clone();
    let rig = Rig::new(5000, move |seen| {
        if seen.number("$top") > Some(4) { status(500, TOO_BIG) } else { service.answer(seen) }
    });
    assert_eq!(rig.read(&items(Paging::Key, 1)).unwrap(), rows);

    let rig = Rig::new(5000, |_| status(500, TOO_BIG));
    assert_eq!(rig.read(&ids()).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(rig.seen().last().unwrap().number("$top"), Some(1));
}

#[test]
fn a_halved_page_grows_again_in_a_long_read() {
    let service = Service { rows: table([1; 100]), ..Service::default() };
    let mut trouble = Some(status(504, ""));
    let rig = Rig::new(4, move |seen| trouble.take().unwrap_or_else(|| service.answer(seen)));
    assert_eq!(rig.read(&items(Paging::Key, 0)).unwrap().len(), 100);
    assert_eq!(rig.seen().iter().nth_back(1).unwrap().number("$top"), Some(4));
}

#[test]
fn lasting_trouble_fails_at_once_with_saps_code_and_transaction_id_but_no_free_text_or_query() {
    let v2 = r#"{"error":{"code":"A/1","message":{"lang":"en","value":"No\nway"},"innererror":{"transactionid":"T42"}}}"#;
    let v4 = r#"{"error":{"code":"A/1","message":"No way","innererror":{"ErrorDetails":{"@SAP__common.TransactionId":"T42"}}}}"#;
    let xml = r#"<?xml version="1.0"?><error><code>A/1</code><message xml:lang="en">No way</message><innererror><transactionid>T42</transactionid></innererror></error>"#;
    for (code, body) in [(400, v2), (500, v2), (403, v4), (404, xml)] {
        let rig = Rig::replying([ok(r#"{"value":[{"Id":"4711"}]}"#), status(code, body)]);
        let error = rig.read(&ids()).unwrap_err().to_string();
        assert_says(&error, &["/srv/Things", &format!("HTTP {code}, A/1; transaction id T42")]);
        assert!(
            !error.contains("4711") && !error.contains("way") && (code == 500 || rig.seen().len() == 2),
            "{error}"
        );
    }
}

#[test]
fn a_redirect_is_not_followed() {
    let headers = vec![("location".into(), "https://other.example/".into())];
    let rig = Rig::replying([Ok(Response::new(302, headers, vec![]))]);
    assert_says(rig.read(&ids()).unwrap_err(), &["redirect", "authentication"]);
    assert_eq!(rig.seen().len(), 1);
}

#[test]
fn the_rate_cap_spaces_requests_even_when_the_clock_steps_back() {
    let sap = Sap { max_requests_per_second: Some(4.0), ..sap(5) };
    let rig = Rig::with(sap, r#"{"api_key":"k"}"#, |_| ok(EMPTY)).unwrap();
    let earlier = "2020-01-01T00:00:00Z".parse().unwrap();
    rig.read(&ids()).unwrap();
    rig.read(&ids()).unwrap();
    rig.clock.set(earlier);
    rig.read(&ids()).unwrap();
    assert_eq!(
        [waited(&rig), rig.seen()[2].at.duration_since(earlier)],
        [SignedDuration::from_millis(250); 2]
    );
}
