//! What the console shows of a hub in place of a collector's settings, requests and deployment.

use axum::response::Response;
use maud::{Markup, html};

use super::handler::{self, is_editable, path};
use super::visit::Visit;
use super::words::prose;
use crate::Handler;

pub(super) fn settings(visit: &Visit, handler: &Handler) -> Response {
    let content = html! {
        section.card {
            h2 { "This is a hub" }
            .padded {
                p { "Its model, pools and targets are in its own settings file. It only reports here, so it takes no \
                     requests and cannot be paused." }
                @if is_editable(visit, handler) { .buttons { a.button href={ (path(handler)) "/retire" } { "Retire…" } } }
            }
        }
    };
    handler::page(visit, handler, false, &content)
}

/// For a draft that may yet become a hub.
pub(super) fn hint(handler: &Handler) -> Markup {
    html! {
        @if handler.record.sap.base_url.is_empty() {
            p.quiet {
                "A hub needs none of these. Issue a " a href={ (path(handler)) "/tokens" } { "collector token" }
                (prose(", and name this handler under `control_plane` in the hub's settings."))
            }
        }
    }
}
