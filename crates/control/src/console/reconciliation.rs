//! The last reconciliation on a handler's first page, and how much of what is open may be dunned.

use duebridge_control_api::{Reconciliation, Share, Verdict};
use maud::{Markup, html};

use super::handler::run_link;
use super::parts::table_head;
use super::words::{Times, number};
use crate::{Handler, LatestReconciliation};

pub(super) fn reconciliation(
    handler: &Handler,
    latest: Option<&LatestReconciliation>,
    times: &Times,
) -> Markup {
    const COLUMNS: [&str; 6] =
        ["Company code", "Open in SAP", "Open at the Loader", "Difference", "Held or rejected", "Result"];
    html! {
        section.card {
            header {
                h2 { "Reconciliation" }
                @if let Some(latest) = latest { a href=(run_link(handler, &latest.run_id)) { (times.at(latest.finished_at)) } }
            }
            @match latest {
                None if handler.record.reconcile_every_days == 0 => p.padded.quiet { "It is switched off in the settings." },
                None => p.padded.quiet { "None has finished yet." },
                Some(latest) if latest.lines.is_empty() => p.padded.quiet { "Neither side has an open item." },
                Some(latest) => table.amounts.stacked {
                    (table_head(&COLUMNS))
                    tbody { @for line in &latest.lines {
                        @let money = |amount| format!("{} {}", number(amount), line.currency);
                        tr {
                            th.lead scope="row" { (line.company_code) }
                            td data-label=(COLUMNS[1]) { (money(line.sap_amount)) (items(line.sap_count)) }
                            td data-label=(COLUMNS[2]) { (money(line.loader_amount)) (items(line.loader_count)) }
                            td data-label=(COLUMNS[3]) { (money(line.difference())) }
                            td data-label=(COLUMNS[4]) { (money(line.explained)) }
                            td.corner {
                                @match line.verdict() {
                                    Verdict::Equal => span.badge.delivered { "equal" },
                                    Verdict::Empty => span.badge.warning { "nothing in SAP" },
                                    Verdict::Explained if line.unreadable > 0 => span.badge.warning { (number(line.unreadable)) " unreadable" },
                                    Verdict::Explained => span.badge.warning { "explained" },
                                    Verdict::Differs if line.unexplained().is_zero() => span.badge.failed { "counts differ" },
                                    Verdict::Differs => span.badge.failed { (money(line.unexplained())) " unexplained" },
                                }
                            }
                        }
                    } }
                },
            }
        }
        @if let Some(latest) = latest.filter(|it| it.lines.iter().any(|line| line.dunning.is_some())) {
            (dunning(&latest.lines))
        }
    }
}

fn items(count: u64) -> Markup {
    html! { " " small { (number(count)) @if count == 1 { " item" } @else { " items" } } }
}

fn dunning(lines: &[Reconciliation]) -> Markup {
    const COLUMNS: [&str; 4] = ["Company code", "Dunnable", "Blocked", "Blocked by reason"];
    html! {
        section.card {
            header { h2 { "Dunning" } }
            table.amounts.stacked {
                (table_head(&COLUMNS))
                tbody { @for line in lines.iter().filter(|line| line.verdict() != Verdict::Empty) {
                    @let share = |it: &Share| html! { (number(it.amount)) " " (line.currency) (items(it.count)) };
                    @if let Some(dunning) = &line.dunning {
                        tr {
                            th.lead scope="row" { (line.company_code) }
                            td data-label=(COLUMNS[1]) { (share(&dunning.dunnable)) }
                            td data-label=(COLUMNS[2]) { (share(&dunning.blocked)) }
                            td data-label=(COLUMNS[3]) {
                                @for (reason, it) in &dunning.reasons { div { code { (reason) } " " (share(it)) } }
                            }
                        }
                    }
                } }
            }
            p.padded.quiet { "These are the open amounts above zero. An item with two reasons counts under both." }
        }
    }
}
