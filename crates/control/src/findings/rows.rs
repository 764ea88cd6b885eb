//! What became of the rows? This goes by each object's latest delivered manifest, so that a failed run,
//! whose counts are partial, clears nothing.

use duebridge_control_api::{Reason, ReasonKind};
use jiff::SignedDuration;

use super::calendar::business_day;
use super::finding::FindingCode::{
    CountsDoNotAddUp, HeldTooLong, LoaderRejections, LocalRejections, MassRemovalHeld, NothingReceived,
    ReconciliationDifference, ReconciliationStale,
};
use super::review::Review;
use crate::history::{Report, Summary, shortened};

const LONGEST_HOLD: SignedDuration = SignedDuration::from_hours(3 * 24);

pub(super) fn check(review: &mut Review, summary: &Summary) {
    for report in summary.objects.values().filter_map(|latest| latest.delivered.as_ref()) {
        delivered(review, report);
    }
    if summary.objects.contains_key("open_items") {
        reconciliation(review, summary);
    }
}

fn delivered(review: &mut Review, report: &Report) {
    let manifest = &report.manifest;
    let object = manifest.object.as_str();
    let reason = |kind| manifest.reasons.iter().find(|reason| reason.kind == kind);
    let count = |kind| reason(kind).map_or(0, |reason| reason.count);
    let rows = |count: u64| format!("{count} row{} of {object}", if count == 1 { "" } else { "s" });
    let mut found = Vec::new();

    if matches!(object, "open_items" | "payments")
        && manifest.in_window.unwrap_or(manifest.received) == 0
        && let Some(day) = business_day(report, review.record)
    {
        found.push((NothingReceived, format!("SAP gave no {object} for {day}, a business day.")));
    }
    if !manifest.adds_up() {
        let (came, went) = (manifest.rows_in(), manifest.rows_out());
        let message =
            format!("For {object}, received and carried make {came}, but the outcomes make {went}.");
        found.push((CountsDoNotAddUp, message));
    }
    let unmapped =
        manifest.rejected_local.saturating_sub(count(ReasonKind::Rule)).max(count(ReasonKind::Unmappable));
    if unmapped > 0 {
        let why = mostly(reason(ReasonKind::Unmappable));
        found.push((LocalRejections, format!("{} could not be mapped{why}.", rows(unmapped))));
    }
    let refused = manifest.rejected.max(count(ReasonKind::Rejected));
    if refused > 0 {
        let why = mostly(reason(ReasonKind::Rejected));
        found.push((LoaderRejections, format!("The Loader refused {}{why}.", rows(refused))));
    }
    if let Some(held) = reason(ReasonKind::Held)
        && let Some(since) = held.since
        && review.has_passed(since, LONGEST_HOLD)
    {
        let message = format!("Held back: {}, the oldest since {}.", rows(held.count), review.local(since));
        found.push((HeldTooLong, message));
    }
    if let Some(removal) = reason(ReasonKind::MassRemoval) {
        found.push((MassRemovalHeld, format!("Deleting {} waits for your consent.", rows(removal.count))));
    }
    for (code, message) in found {
        review.add(code, Some(object), Some(&manifest.run_id), message);
    }
}

fn reconciliation(review: &mut Review, summary: &Summary) {
    let latest = summary.reconciliation.as_ref();
    let run_id = latest.map(|latest| latest.run_id.as_str());
    let differing =
        latest.iter().flat_map(|latest| &latest.lines).filter(|line| !line.unexplained().is_zero());
    let differences: Vec<String> = differing
        .map(|line| {
            let (sap, loader, rest) = (line.sap_amount, line.loader_amount, line.unexplained());
            let (code, currency) = (&line.company_code, &line.currency);
            format!(
                "In {code}, SAP has {sap} {currency} open and the Loader {loader}; {rest} is unexplained."
            )
        })
        .collect();
    if !differences.is_empty() {
        review.add(
            ReconciliationDifference,
            Some("open_items"),
            run_id,
            shortened(&differences.join(" "), 1000),
        );
    }

    let days = i64::from(review.record.reconcile_every_days);
    if days > 0
        && review.schedule_is_on()
        && let Some(since) = latest.map(|latest| latest.finished_at).or(summary.began_at)
        && review.has_passed(since, SignedDuration::from_hours(2 * 24 * days))
    {
        let message = format!("No reconciliation has finished since {}.", review.local(since));
        review.add(ReconciliationStale, Some("open_items"), run_id, message);
    }
}

fn mostly(reason: Option<&Reason>) -> String {
    let code = reason.map(|reason| &reason.code).filter(|code| !code.is_empty());
    code.map(|code| format!(" (most often: {code})")).unwrap_or_default()
}
