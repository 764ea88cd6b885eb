//! Pausing and resuming.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use duebridge_config::{Invalid, Status};
use jiff::civil::DateTime;
use maud::html;

use super::handler::{self, path};
use super::pause_form::{self, LOCAL_TIME};
use super::visit::{Visit, address, go_to};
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
        return match visit.app.lifecycle.resume(&visit.actor, &visit.subject, visit.given("seen").as_deref())
        {
            Err(Error::Conflict { detail, .. }) => {
                let content = html! {
                    p.notice.error role="alert" data-outcome { strong { "The handler was not resumed." } " " (sentence(&detail)) }
                };
                Ok((StatusCode::CONFLICT, handler::page(visit, &handler, false, &content)).into_response())
            }
            other => other.map(|()| done(Status::Active)),
        };
    }
    let (status, faults) = match pause(visit, &handler) {
        Ok(()) => return Ok(done(Status::Paused)),
        Err(Error::Invalid(faults)) => (StatusCode::UNPROCESSABLE_ENTITY, faults),
        Err(Error::Refused(refusal)) => {
            (StatusCode::UNPROCESSABLE_ENTITY, Invalid::at("", format!("it is {}", refusal.from)))
        }
        Err(Error::Conflict { detail, .. }) => (StatusCode::CONFLICT, Invalid::at("", detail)),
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
    Ok((status, handler::page(visit, &handler, false, &content)).into_response())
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
        .pause_over(
            &visit.actor,
            &visit.subject,
            Some(reason),
            until.map(|until| until.timestamp()),
            visit.given("seen").as_deref(),
        )
        .map(drop)
}
