//! How a pause is asked for and shown.

use duebridge_config::Invalid;
use maud::{Markup, html};

use super::visit::Visit;
use super::words::{Times, sentence};
use crate::app::find_token;
use crate::{Handler, Pause};

/// As a `datetime-local` input has it.
pub(super) const LOCAL_TIME: &str = "%Y-%m-%dT%H:%M";

pub(super) fn button(visit: &Visit, handler: &Handler, label: &str) -> Markup {
    html! { details.confirm { summary.button { (label) } (form(visit, handler, None)) } }
}

/// Names the pause that the page shows, so that a form cannot act on another.
pub(super) fn seen(handler: &Handler) -> Markup {
    html! { input type="hidden" name="seen" value=(Pause::stamp(handler.pause.as_ref())); }
}

/// With `faults`, it shows what was sent.
pub(super) fn form(visit: &Visit, handler: &Handler, faults: Option<&Invalid>) -> Markup {
    let (record, pause) = (&handler.record, handler.pause.clone().unwrap_or_default());
    let times = Times { now: visit.now, zone: record.schedule.zone() };
    let stored = [pause.reason, pause.until.map(|until| times.format(until, LOCAL_TIME))];
    let sent = ["reason", "until"].map(|name| visit.given(name).filter(|text| find_token(text).is_none()));
    let [reason, until] = if faults.is_some() { sent } else { stored };
    let fault = |name: &str| faults.and_then(|faults| faults.errors.iter().find(|fault| fault.field == name));
    // The heading has this form too.
    let id = |name: &str| format!("{}-{name}", if faults.is_some() { "own" } else { "pause" });
    html! {
        form.card.padded method="post" action={ "/handlers/" (record.id) "/status" } {
            (visit.csrf()) (seen(handler))
            input type="hidden" name="status" value="paused";
            p { strong { "Dunning goes on." } " The Loader gets no payments during a pause, so somebody who has paid can get a letter." }
            .field {
                label for=(id("reason")) { "Reason" }
                input id=(id("reason")) name="reason" value=[reason] required maxlength="300" autocomplete="off" aria-invalid=[fault("reason").map(|_| "true")];
                @if let Some(fault) = fault("reason") { p.fault { (sentence(&fault.message)) } }
            }
            .field {
                label for=(id("until")) { "Resume by itself at" }
                input id=(id("until")) name="until" type="datetime-local" value=[until] aria-invalid=[fault("until").map(|_| "true")];
                @if let Some(fault) = fault("until") { p.fault { (sentence(&fault.message)) } }
                small { "In " (record.schedule.time_zone) ". If left empty, somebody has to resume it." }
            }
            button.danger { @if handler.pause.is_some() { "Save the pause" } @else { "Pause now" } }
        }
    }
}

pub(super) fn notice(pause: &Pause, times: &Times) -> Markup {
    html! {
        .notice.warning {
            p {
                strong { "Paused" } " since " (times.at(pause.since)) " by " (pause.by)
                @if let Some(until) = pause.until { ", until " (times.at(until)) } @else { ", with no end" }
                @if let Some(reason) = &pause.reason { ": " (reason) } @else { "." }
            }
            p { "Dunning goes on, without the payments made since then." }
        }
    }
}
