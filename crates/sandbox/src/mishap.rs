//! What each scripted effect does to an exchange.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::faults::{Drawn, Effect};
use crate::http::{Answer, Outcome, Reply, Request};
use crate::sap::gateway;

const LOGON_PAGE: &str = "<!DOCTYPE html>\n<html><head><title>Logon</title></head><body>\
    <form method=\"post\"><input name=\"sap-user\"><input name=\"sap-password\" type=\"password\"></form>\
    </body></html>";
const SCRIPTED: &str = "The sandbox was told to fail this request";

/// `serve` lets the request take effect; `error` words a failure the way this side does.
pub(crate) fn play(
    drawn: &Drawn,
    request: &Request<'_>,
    gzip: bool,
    serve: impl FnOnce() -> Reply,
    error: impl Fn(u16, &str) -> Reply,
) -> Outcome {
    let pack = |reply: Reply| if gzip { reply.gzipped() } else { reply };
    let whole = |reply: Reply| Answer::Whole(pack(reply));
    let answer = match &drawn.effect {
        None | Some(Effect::Latency(_) | Effect::RejectRow(_) | Effect::Miscount | Effect::RejectAll) => {
            whole(serve())
        }
        Some(Effect::Job(_) | Effect::Queued | Effect::MultiStatus | Effect::ForeignIds) => whole(serve()),
        Some(Effect::Status(status) | Effect::FailOnRow { status, .. }) => whole(error(*status, SCRIPTED)),
        Some(Effect::StatusAfter(status)) => {
            serve();
            whole(error(*status, SCRIPTED))
        }
        Some(Effect::RetryAfter(seconds)) => {
            whole(error(429, SCRIPTED).with("retry-after", &seconds.to_string()))
        }
        Some(Effect::NoAnswer) => Answer::None,
        Some(Effect::NoAnswerAfter) => {
            serve();
            Answer::None
        }
        Some(Effect::CutBody) => Answer::Cut(pack(serve())),
        Some(Effect::HalfBody) => {
            let mut reply = serve();
            reply.body.truncate(reply.body.len() / 2);
            whole(reply)
        }
        Some(Effect::LogonPage) => whole(Reply::new(200, "text/html; charset=utf-8", LOGON_PAGE)),
        Some(Effect::Gzip) => Answer::Whole(serve().gzipped()),
        Some(Effect::Redirect(location)) => {
            whole(Reply::new(302, "text/plain", "").with("location", location))
        }
        Some(Effect::EchoCredentials(status)) => whole(error(*status, &echo(request))),
        Some(Effect::SpikeArrest(status)) => whole(gateway::spike_arrest(*status)),
        Some(Effect::QuotaExceeded(status)) => whole(gateway::quota_exceeded(*status)),
        Some(Effect::TooBigBody) => whole(gateway::too_big_body()),
        Some(Effect::GatewayTimeout) => whole(gateway::timeout()),
    };
    Outcome { delay: Duration::from_millis(drawn.latency_millis), answer }
}

/// Also decodes Basic and quotes a form body: the worst that a talkative server can do.
fn echo(request: &Request<'_>) -> String {
    let mut parts: Vec<String> =
        request.headers.iter().map(|(name, value)| format!("{name}: {value}")).collect();
    let basic =
        request.header("authorization").and_then(|value| STANDARD.decode(value.strip_prefix("Basic ")?).ok());
    parts.extend(basic.map(|pair| String::from_utf8_lossy(&pair).into_owned()));
    if request.header("content-type").is_some_and(|kind| kind.contains("form-urlencoded")) {
        parts.push(String::from_utf8_lossy(request.body).into_owned());
    }
    format!("Refused a request with {}", parts.join(", "))
}
