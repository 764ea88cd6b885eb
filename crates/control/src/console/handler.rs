//! What all of one handler's pages share: its heading, its tabs, and pause and resume.

use axum::response::Response;
use duebridge_config::Status;
use maud::{Markup, html};

use super::layout;
use super::parts::{badge, confirm, tabs};
use super::visit::{Visit, address, go_to};
use super::words::Times;
use crate::Handler;
use crate::error::Result;

const TABS: [(&str, &str); 7] = [
    ("", "Health"),
    ("/runs", "Runs"),
    ("/requests", "Requests"),
    ("/settings", "Settings"),
    ("/deploy", "Deploy"),
    ("/tokens", "Tokens"),
    ("/events", "Events"),
];

pub(super) fn load(visit: &Visit) -> Result<Handler> {
    visit.app.handlers.get(&visit.actor, &visit.subject)
}

/// The handler, on a page that also exists without one.
pub(super) fn load_if_named(visit: &Visit) -> Result<Option<Handler>> {
    (!visit.subject.is_empty()).then(|| load(visit)).transpose()
}

pub(super) fn path(handler: &Handler) -> String {
    format!("/handlers/{}", handler.record.id)
}

pub(super) fn run_link(handler: &Handler, run_id: &str) -> String {
    address(&format!("{}/runs", path(handler)), [("run", run_id)])
}

pub(super) fn times(visit: &Visit, handler: &Handler) -> Times {
    Times { now: visit.now, zone: handler.record.schedule.zone() }
}

pub(super) fn page(visit: &Visit, handler: &Handler, busy: bool, content: &Markup) -> Response {
    let (record, base) = (&handler.record, path(handler));
    let [name, project, system] =
        [&record.name, &record.project, &record.system].map(|text| text.as_deref().unwrap_or_default());
    let tab = TABS.iter().find(|(suffix, _)| visit.path().strip_prefix(&base) == Some(suffix));
    let action = format!("{base}/status");
    let content = html! {
        .heading #heading data-live {
            div {
                p.crumbs { a href="/" { "Handlers" } " / " a href=(address("/", [("project", project)])) { (project) } " / " (system) }
                .title { h1 { (name) } (badge(handler.status().as_str())) }
                p.facts {
                    code { (record.id) }
                    span { "Variant " a href={ "/variants/" (record.variant) } { (record.variant) } }
                    @if let Some(next) = handler.next_run(visit.now) { span { "Next run " (times(visit, handler).at(next)) } }
                    span { "Times in " (record.schedule.time_zone) }
                }
            }
            @if visit.may_edit() && handler.status().schedule_is_on() {
                (confirm(visit, "Pause", "The Loader gets no payments or other changes until somebody resumes.", &action, ("status", "paused")))
            } @else if visit.may_edit() && handler.status() == Status::Paused {
                form method="post" action=(action) { (visit.csrf()) button.primary name="status" value="active" { "Resume" } }
            }
        }
        (tabs(visit, &base, "", &TABS))
        (content)
    };
    layout::page(visit, &format!("{name} · {}", tab.unwrap_or(&TABS[0]).1), busy, &content)
}

pub(super) fn set_status(visit: &Visit) -> Result<Response> {
    let status: Status = duebridge_config::from_value(visit.field("status").into())?;
    let mut handler = load(visit)?;
    // A second click, or a colleague who was quicker, leaves what was asked for.
    if handler.status() != status {
        handler = visit.app.lifecycle.set_status(&visit.actor, &visit.subject, status)?;
    }
    Ok(go_to(&address(&path(&handler), [("done", status.as_str())])))
}
