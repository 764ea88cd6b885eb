//! The question that a new address raises: is it the same system, or another?

use duebridge_config::{Status, from_value};
use duebridge_control_api::MoveKind;
use maud::{Markup, html};

use super::form::{Typed, field_at};
use super::visit::Visit;
use crate::Handler;

/// What a collector's state belongs to.
const ADDRESSES: [&str; 3] = ["sap.base_url", "sap.client", "delivery.url"];

fn changed(typed: &Typed, stored: &Typed) -> Vec<&'static str> {
    let differs =
        |path: &&str| typed.get(path).trim_end_matches('/') != stored.get(path).trim_end_matches('/');
    ADDRESSES.into_iter().filter(differs).collect()
}

pub(super) fn is_move(handler: Option<&Handler>, typed: &Typed, stored: &Typed) -> bool {
    handler.is_some_and(|handler| handler.status() != Status::Draft) && !changed(typed, stored).is_empty()
}

fn addresses(typed: &Typed) -> String {
    ADDRESSES.map(|path| typed.get(path)).join(" ")
}

/// An answer holds only for the addresses that the question showed.
pub(super) fn answer(visit: &Visit, typed: &Typed) -> Option<MoveKind> {
    from_value(visit.field("moved").into()).ok().filter(|_| visit.raw_field("moved_to") == addresses(typed))
}

pub(super) fn question(visit: &Visit, typed: &Typed, stored: &Typed) -> Markup {
    let (changed, answer) = (changed(typed, stored), answer(visit, typed));
    let other = if changed.contains(&"delivery.url") {
        "The collector forgets what it has sent, and sends everything to the new Loader. The rows at the old one stay \
         as they are, and can still be dunned."
    } else {
        "Everything is read and sent again. Open items that the new system lacks are deleted at the Loader."
    };
    let choices = [
        (
            MoveKind::Keep,
            "keep",
            "The same system under a new address",
            "Nothing is sent again. If it is another system after all, rows will be missing or wrong.",
        ),
        (MoveKind::Resend, "resend", "Another system", other),
    ];
    let shown = |text: &str| html! { @if text.is_empty() { "none" } @else { code { (text) } } };
    html! {
        fieldset.notice.warning.question #moved {
            legend { "An address changes. Which kind of move is it?" }
            input type="hidden" name="moved_to" value=(addresses(typed));
            ul { @for field in changed.iter().filter_map(|path| field_at(path)) {
                li { (field.label) ": " (shown(stored.get(field.path))) " → " (shown(typed.get(field.path))) }
            } }
            @for (kind, value, label, effect) in choices {
                label { input type="radio" name="moved" value=(value) checked[answer == Some(kind)]; span { strong { (label) "." } " " (effect) } }
            }
            p {
                "Your answer goes to the agent as a request, which it takes if the customer allows " code { "confirm_move" } " and the handler is not paused. "
                "Otherwise confirm the move later under Requests, or have the customer run once with " code { "--moved" } ". Until then runs fail, and send nothing to the new address."
            }
        }
    }
}
