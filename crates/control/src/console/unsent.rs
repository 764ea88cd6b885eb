//! The page for a form that could not be acted on. It holds all that was typed, and sends it again.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::html;

use super::layout::{document, logo};
use super::visit::{Request, SENT_AGAIN};

pub(super) enum Obstacle {
    SessionEnded,
    /// The form was loaded before the browser signed in anew.
    OtherSession,
    Storage(String),
}

pub(super) fn page(request: &Request, obstacle: Obstacle) -> Response {
    let title = match (&obstacle, request.field("status")) {
        (Obstacle::Storage(_), _) => "That may not have been done",
        (_, "paused") => "The handler was not paused",
        (_, "active") => "The handler was not resumed",
        _ => "Nothing was changed",
    };
    let (status, cause) = match &obstacle {
        Obstacle::SessionEnded => {
            (StatusCode::FORBIDDEN, "Your session had ended. Sign in again, then come back to this page.")
        }
        Obstacle::OtherSession => (StatusCode::FORBIDDEN, "The form was from an earlier session."),
        Obstacle::Storage(cause) => {
            tracing::error!(cause, "a form could not be stored");
            (StatusCode::SERVICE_UNAVAILABLE, "The server cannot use its database. Try again in a moment.")
        }
    };
    let kept = request.fields.iter().filter(|(name, _)| !["csrf", SENT_AGAIN].contains(&name.as_str()));
    let body = html! {
        main.gate {
            p.brand { (logo()) "Duebridge" }
            form.card.padded method="post" action=(request.path()) data-guard data-unsaved {
                div role="alert" data-outcome { h1 { (title) } " " p { (cause) } }
                p.quiet { "What you entered is kept here until you leave." }
                input type="hidden" name="csrf" value=(request.csrf_value());
                @for (name, value) in kept { input type="hidden" name=(name) value=(value); }
                @if matches!(obstacle, Obstacle::SessionEnded) { a.button href="/sign-in" target="_blank" { "Sign in, in a new tab" } }
                button.primary name=(SENT_AGAIN) value="1" { "Send it again" }
            }
        }
    };
    (status, document(title, false, &body)).into_response()
}
