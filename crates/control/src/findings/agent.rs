//! Does the agent live, can it report, and do both sides understand each other?

use std::collections::BTreeSet;

use duebridge_config::Status;
use duebridge_control_api::settings_after_first_release;

use super::finding::FindingCode::{AgentSilent, AgentTrouble, FieldsIgnored, SettingsIgnored};
use super::review::Review;
use crate::history::{Summary, shortened};

pub(super) fn check(review: &mut Review, summary: &Summary) {
    releases(review, summary);
    heartbeat(review, summary);
}

fn releases(review: &mut Review, summary: &Summary) {
    let latest = || summary.objects.values().filter_map(|it| it.failed.as_ref().or(it.delivered.as_ref()));
    let fields: BTreeSet<&String> = latest().flat_map(|report| &report.manifest.ignored_fields).collect();
    if !fields.is_empty() {
        let message =
            format!("The collector reports what this control plane does not know: {}.", list(fields));
        review.add(FieldsIgnored, None, None, shortened(&message, 1000));
    }

    // Only 0.1.0 names no release, and it has no way to say that it refuses a desired state.
    let reported_at = latest().map(|report| report.reported_at).max();
    let heard_at = summary.agent.as_ref().map(|agent| agent.seen_at);
    if heard_at < reported_at && latest().all(|report| report.manifest.collector_version.is_none()) {
        let refused = settings_after_first_release(review.record);
        if !refused.is_empty() {
            let message = format!(
                "The collector is at release 0.1.0, which does not know {}. It follows no change of the settings \
                 while they are set.",
                list(&refused)
            );
            review.add(SettingsIgnored, None, None, message);
        }
    }
}

fn heartbeat(review: &mut Review, summary: &Summary) {
    let Some(agent) = &summary.agent else { return };
    // Runs that go on without it are a timer's or AWS's, which has taken its place.
    let is_replaced = summary.reported_at.is_some_and(|at| agent.is_silent(at));
    let is_expected = review.schedule_is_on() || review.record.status == Some(Status::Provisioning);
    if is_replaced || !is_expected {
        return;
    }
    let said = &agent.heartbeat;
    if review.has_passed(agent.seen_at, agent.patience()) {
        let message = format!("The agent was last heard from at {}.", review.local(agent.seen_at));
        review.add(AgentSilent, None, None, message);
    }
    if let Some(problem) = &said.problem {
        review.add(AgentTrouble, None, None, shortened(&format!("The agent says: {problem}"), 1000));
    }
    if !said.ignored_settings.is_empty() {
        let (version, settings) = (&said.version, list(&said.ignored_settings));
        let message = format!("The agent is at release {version}, and runs without the settings {settings}.");
        review.add(SettingsIgnored, None, None, shortened(&message, 1000));
    }
}

fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
