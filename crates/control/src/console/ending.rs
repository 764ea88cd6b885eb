//! Deleting a draft, and retiring a handler that has been deployed.

use axum::response::Response;
use duebridge_config::Status;
use maud::html;

use super::handler::{self, path};
use super::reconciliation::dunning;
use super::visit::{Visit, address, go_to, refused_if};
use crate::Handler;
use crate::error::{Error, Result};

pub(super) fn delete(visit: &Visit) -> Result<Response> {
    match visit.app.lifecycle.delete_draft(&visit.actor, &visit.subject) {
        // A second click finds it gone.
        Ok(()) | Err(Error::NotFound(_)) => Ok(go_to("/?done=deleted")),
        Err(error) => Err(error),
    }
}

pub(super) fn show(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    if matches!(handler.status(), Status::Draft | Status::Retired) {
        return Ok(go_to(&path(&handler)));
    }
    page(visit, &handler, false)
}

pub(super) fn retire(visit: &Visit) -> Result<Response> {
    let handler = handler::load(visit)?;
    if visit.field("confirm") != handler.record.id {
        return page(visit, &handler, true);
    }
    match visit.app.lifecycle.set_status(&visit.actor, &visit.subject, Status::Retired) {
        Err(Error::Refused(refusal)) if refusal.from == Status::Retired => {}
        other => drop(other?),
    }
    Ok(go_to(&address(&path(&handler), [("done", "retired")])))
}

fn page(visit: &Visit, handler: &Handler, refused: bool) -> Result<Response> {
    let latest = visit.app.runs.reconciliation(&visit.actor, &visit.subject)?;
    let content = html! {
        .stack {
            section.card {
                h2 { "Retire this handler" }
                form.padded method="post" action=(visit.path()) {
                    (visit.csrf())
                    p.notice.warning {
                        strong { "Stop dunning for this customer at the platform first." }
                        " The rows stay at the Loader as they are, and no payment reaches them any more."
                    }
                    ul.missing {
                        @if handler.record.is_hub { li { "The hub can no longer report, and goes on publishing until the customer stops it." } }
                        @else { li { "No run starts any more, and one that is under way stops." } }
                        li { "Its pipeline's and collector's tokens are revoked." }
                        li { "It leaves the overview. Its runs and events stay, under the status filter " code { "retired" } "." }
                        li { "The state and the archive stay in the customer's account, with debtors' data, until the customer removes them." }
                        li { "This cannot be undone." }
                    }
                    .field.narrow {
                        label for="confirm" { "Type the id " code { (handler.record.id) } " to confirm" }
                        input #confirm name="confirm" value=(visit.field("confirm")) required autocomplete="off" aria-invalid=[refused.then_some("true")];
                        @if refused { p.fault role="alert" { "That is not the id. The handler was not retired." } }
                    }
                    .buttons { button.danger { "Retire for good" } a.button href={ (path(handler)) "/settings" } { "Cancel" } }
                }
            }
            @if let Some(latest) = &latest { (dunning(handler, latest, &handler::times(visit, handler))) }
        }
    };
    Ok(refused_if(refused, handler::page(visit, handler, false, &content)))
}
