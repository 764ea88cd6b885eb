//! What all of one handler's pages share: its heading and its tabs.

use axum::response::Response;
use duebridge_config::Status;
use maud::{Markup, html};

use super::parts::{badge, confirm, tabs};
use super::visit::{Visit, address};
use super::words::Times;
use super::{layout, pause_form};
use crate::error::Result;
use crate::{Finding, FindingCode, Handler, Severity};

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
    let mut shown = TABS.to_vec();
    shown.retain(|(suffix, _)| !(record.is_hub && matches!(*suffix, "/requests" | "/deploy")));
    let action = format!("{base}/status");
    let content = html! {
        .heading #heading data-live {
            div {
                p.crumbs { a href="/" { "Handlers" } " / " a href=(address("/", [("project", project)])) { (project) } " / " (system) }
                .title { h1 { (name) } (status_badge(handler)) }
                p.facts {
                    code { (record.id) }
                    @if record.is_hub { span { "Hub" } } @else {
                        span { "Variant " a href={ "/variants/" (record.variant) } { (record.variant) } }
                    }
                    @if let Some(next) = handler.next_run(visit.now) { span { "Next run " (times(visit, handler).at(next)) } }
                    span { "Times in " (record.schedule.time_zone) }
                }
            }
            @if visit.may_edit() && !record.is_hub {
                @match handler.status() {
                    Status::Active | Status::Error => (pause_form::button(visit, handler, "Pause")),
                    Status::Paused => .buttons {
                        (pause_form::button(visit, handler, "Change the pause"))
                        form method="post" action=(action) { (visit.csrf()) (pause_form::seen(handler)) button.primary name="status" value="active" { "Resume" } }
                    },
                    Status::Draft => (confirm(visit, "Delete", "The draft and its events are removed, and its tokens revoked.", &format!("{base}/delete"), ("delete", "1"))),
                    Status::Provisioning | Status::Retired => {}
                }
            }
        }
        #standing data-live {
            @if let Some(pause) = &handler.pause { (pause_form::notice(pause, &times(visit, handler))) }
            @if handler.status() == Status::Retired {
                p.notice { "This handler is retired. Its rows are still at the Loader, and nothing updates them any more." }
            }
        }
        (tabs(visit, &base, "", &shown))
        (content)
    };
    layout::page(visit, &format!("{name} · {}", tab.unwrap_or(&TABS[0]).1), busy, &content)
}

/// Nothing about a retired handler changes any more.
pub(super) fn is_editable(visit: &Visit, handler: &Handler) -> bool {
    visit.may_edit() && handler.status() != Status::Retired
}

/// The status, which is green only while nothing is known to be wrong. A handler is `active` after a resume,
/// for example, whatever its last run did.
pub(super) fn status_badge(handler: &Handler) -> Markup {
    let is_wrong = |finding: &&Finding| finding.severity == Severity::Error;
    match handler.findings.iter().find(is_wrong).filter(|_| handler.status() == Status::Active) {
        Some(finding) if finding.code == FindingCode::RunFailed => {
            html! { span.badge.error { "active, last run failed" } }
        }
        Some(_) => html! { span.badge.error { "active, in trouble" } },
        None => badge(handler.status().as_str()),
    }
}
