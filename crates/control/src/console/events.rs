//! Who changed a handler, and when.

use axum::response::Response;
use maud::{Markup, html};

use super::handler;
use super::parts::{badge, pager, table_head};
use super::visit::Visit;
use crate::Change;
use crate::error::Result;

pub(super) fn show(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    let events = visit.app.events.list(&visit.actor, &handler.record.id, &visit.paging(50))?;
    let times = handler::times(visit, &handler);
    let content = html! {
        #events data-live {
            .card { table.stacked {
                (table_head(&["When", "Who", "What"]))
                tbody { @for event in &events.items {
                    tr {
                        td.tight { (times.at(event.at)) }
                        td.tight { (event.actor) " " span.quiet { (event.role) } }
                        td.whole.rest { (change(&event.change)) }
                    }
                } }
            } }
            (pager(visit, events.next.as_deref()))
        }
    };
    Ok(handler::page(visit, &handler, false, &content))
}

fn change(change: &Change) -> Markup {
    html! {
        @match change {
            Change::Created => "Created the draft",
            Change::StatusChanged { from, to } => { (badge(from.as_str())) " → " (badge(to.as_str())) }
            Change::RecordChanged { revision, fields } => {
                "Revision " (revision) " changed" @for field in fields { " " code { (field) } }
            }
            Change::VariantChanged { variant, version } => {
                "Put it on " a href={ "/variants/" (variant) "/versions?version=" (version) } { "version " (version) " of " (variant) }
            }
        }
    }
}
