//! The buttons on a finding that a request can cure, or help to understand.

use duebridge_control_api::RequestKind::{self, AllowMassRemoval, Check, ConfirmMove, Reconcile, Run};
use maud::{Markup, html};

use super::handler::path;
use super::visit::{Visit, once};
use crate::{Finding, FindingCode, Handler};

fn cures(finding: &Finding) -> &'static [RequestKind] {
    match finding.code {
        // The collector names this flag when an address has changed.
        FindingCode::RunFailed if finding.message.contains("`--moved ") => &[ConfirmMove],
        FindingCode::RunFailed | FindingCode::ObjectNotReached | FindingCode::WrongVariantVersion => {
            &[Run, Check]
        }
        FindingCode::RunStuck
        | FindingCode::RunOverdue
        | FindingCode::ClockAhead
        | FindingCode::OverstatedAtLoader => &[Run],
        FindingCode::ReconciliationDifference
        | FindingCode::ReconciliationStale
        | FindingCode::RefreshIncomplete
        | FindingCode::CountsDoNotAddUp
        | FindingCode::LoaderRejections
        | FindingCode::LocalRejections => &[Reconcile],
        FindingCode::NothingReceived | FindingCode::CompanyCodeEmpty | FindingCode::HeldTooLong => {
            &[Check, Reconcile]
        }
        FindingCode::MassRemovalHeld => &[Check, AllowMassRemoval],
        _ => &[],
    }
}

/// A kind that needs a decision leads to its form, and the others are asked for at once.
pub(super) fn buttons(visit: &Visit, handler: &Handler, finding: &Finding) -> Markup {
    let (mut kinds, action) = (cures(finding).to_vec(), format!("{}/requests", path(handler)));
    // The agent declines every kind of run during a pause.
    kinds.retain(|kind| *kind == Check || handler.pause.is_none());
    html! {
        @if visit.may_edit() && !handler.record.is_hub && !kinds.is_empty() {
            form.buttons.cures method="post" action=(action) {
                (visit.csrf()) (once())
                @for kind in kinds { @match kind {
                    ConfirmMove => a.button href={ (action) "#confirm_move" } { "Confirm the move…" },
                    AllowMassRemoval => a.button href={ (action) "#allow_mass_removal" } { "Allow the removal…" },
                    Run => button name="kind" value="run" { "Run now" },
                    Reconcile => button name="kind" value="reconcile" { "Reconcile" },
                    _ => button name="kind" value="check" { "Check" },
                } }
            }
        }
    }
}
