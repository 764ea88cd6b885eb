//! Pausing and resuming.

use axum::response::Response;
use duebridge_config::{Invalid, Status};
use jiff::civil::DateTime;
use maud::html;

use super::handler::{self, path};
use super::pause_form::{self, LOCAL_TIME};
use super::visit::{Visit, address, go_to, refused_if};
use super::words::sentence;
use crate::Handler;
use crate::error::{Error, Result};

/// The form's own address, as after a reload of a refused pause.
pub(super) fn show(visit: &Visit) -> Result<Response> {
    Ok(go_to(&path(&handler::load(visit)?)))
}

pub(super) fn set_status(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    let done = |status: Status| go_to(&address(&path(&handler), [("done", status.as_str())]));
    if visit.field("status") == Status::Active.as_str() {
        // A second click, or a colleague who was quicker, leaves what was asked for.
        return match visit.app.lifecycle.set_status(&visit.actor, &visit.subject, Status::Active) {
            Err(Error::Refused(refusal)) if refusal.from.schedule_is_on() => Ok(done(Status::Active)),
            other => other.map(|_| done(Status::Active)),
        };
    }
    let faults = match pause(visit, &handler) {
        Ok(()) => return Ok(done(Status::Paused)),
        Err(Error::Invalid(faults)) => faults,
        Err(Error::Refused(refusal)) => Invalid::at("", format!("it is {}", refusal.from)),
        Err(error) => return Err(error),
    };
    let content = html! {
        p.notice.error role="alert" data-outcome {
            strong { @if handler.pause.is_some() { "The pause was not changed." } @else { "The handler was not paused." } }
            @for fault in &faults.errors {
                @let subject = match fault.field.as_str() { "reason" => "the reason ", "until" => "the end ", _ => "" };
                " " (sentence(&format!("{subject}{}", fault.message)))
            }
        }
        .narrow { (pause_form::form(visit, &handler, Some(&faults))) }
    };
    Ok(refused_if(true, handler::page(visit, &handler, false, &content)))
}

fn pause(visit: &Visit, handler: &Handler) -> Result<()> {
    let reason = visit
        .given("reason")
        .ok_or_else(|| Invalid::at("reason", "is required, so that colleagues know why"))?;
    let zoned = |text: String| {
        DateTime::strptime(LOCAL_TIME, text)?.to_zoned_datetime(handler.record.schedule.zone())
    };
    let until = visit
        .given("until")
        .map(zoned)
        .transpose()
        .map_err(|_| Invalid::at("until", "must be a date and a time"))?;
    visit
        .app
        .lifecycle
        .pause(&visit.actor, &visit.subject, Some(reason), until.map(|until| until.timestamp()))
        .map(drop)
}
