//! Who changed a handler, and when.

use axum::response::Response;
use duebridge_control_api::MoveKind;
use duebridge_http_server::Page;
use jiff::tz::TimeZone;
use maud::{Markup, html};

use super::form::field_at;
use super::parts::{badge, empty, pager, table_head};
use super::visit::Visit;
use super::words::Times;
use super::{handler, layout};
use crate::app::TokenMention;
use crate::error::Result;
use crate::{Change, Event};

pub(super) fn show(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    let events = visit.app.events.list(&visit.actor, &handler.record.id, &visit.paging(50))?;
    Ok(handler::page(visit, &handler, false, &table(visit, &events, &handler::times(visit, &handler))))
}

pub(super) fn audit(visit: &Visit) -> Result<Response> {
    let events = visit.app.events.audit(&visit.actor, &visit.paging(50))?;
    let content = html! {
        .heading { div { h1 { "Audit" } p.quiet { "Tokens, sign-ins with a company account, and deleted drafts. Times are in UTC." } } }
        (table(visit, &events, &Times { now: visit.now, zone: TimeZone::UTC }))
    };
    Ok(layout::page(visit, "Audit", false, &content))
}

fn table(visit: &Visit, events: &Page<Event>, times: &Times) -> Markup {
    html! {
        #events data-live {
            .card { @if events.items.is_empty() { (empty("No event yet", "")) } @else { table.stacked {
                (table_head(&["When", "Who", "What"]))
                tbody { @for event in &events.items {
                    tr {
                        td.tight { (times.at(event.at)) }
                        td.tight { (event.actor) " " span.quiet { (event.role) } }
                        td.whole.rest { (change(&event.change, times)) }
                    }
                } }
            } } }
            (pager(visit, events.next.as_deref()))
        }
    }
}

fn token(TokenMention { id, role, name, data_handler_id }: &TokenMention) -> Markup {
    html! {
        "the " (role) " token " code { (id) }
        @if let Some(name) = name { " (" (name) ")" }
        @if let Some(handler) = data_handler_id { " of " (handler) }
    }
}

fn change(change: &Change, times: &Times) -> Markup {
    let pause = |reason: &Option<String>, until: &Option<jiff::Timestamp>| {
        html! {
            @if let Some(until) = until { " until " (times.at(*until)) }
            @if let Some(reason) = reason { ": " (reason) }
        }
    };
    html! {
        @match change {
            Change::Created => "Created the draft",
            Change::StatusChanged { from, to, reason, until } => { (badge(from.as_str())) " → " (badge(to.as_str())) (pause(reason, until)) }
            Change::PauseChanged { reason, until } => { "Changed the pause" (pause(reason, until)) }
            Change::RecordChanged { revision, fields } => {
                "Revision " (revision) " changed "
                @for (index, path) in fields.iter().enumerate() {
                    @if index > 0 { ", " }
                    @if let Some(field) = field_at(path) { span title=(path) { (field.label) } } @else { code { (path) } }
                }
            }
            Change::Moved { kind: MoveKind::Keep } => "Said that the new address is the same system",
            Change::Moved { kind: MoveKind::Resend } => "Said that the new address is another system",
            Change::TokenIssued { token: issued } => { "Issued " (token(issued)) }
            Change::TokenRevoked { token: revoked } => { "Revoked " (token(revoked)) }
            Change::DraftDeleted { data_handler_id } => { "Deleted the draft " code { (data_handler_id) } }
            Change::SignedIn { subject } => { "Signed in as " code { (subject) } }
            Change::VariantChanged { variant, version } => {
                "Put it on " a href={ "/variants/" (variant) "/versions?version=" (version) } { "version " (version) " of " (variant) }
            }
        }
    }
}
