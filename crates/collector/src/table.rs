//! A run's manifests as a table for people.

use std::fmt::Write;

use duebridge_protocol::{Manifest, ReasonKind};

const HEADINGS: [&str; 10] =
    ["Object", "Read", "Carried", "Stored", "Unchanged", "Merged", "Held", "Rejected", "Dropped", "Status"];

pub fn run_table(manifests: &[Manifest]) -> String {
    let Some(first) = manifests.first() else { return String::new() };
    let time =
        |time: Option<jiff::Timestamp>| time.map(|time| time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string());
    let (from, to) = (time(first.watermark_from), time(first.watermark_to));
    let mut out = format!(
        "Run {}: {} to {}\n",
        first.run_id,
        from.as_deref().unwrap_or("the beginning"),
        to.unwrap_or_default()
    );

    let mut lines = vec![HEADINGS.map(str::to_owned).to_vec()];
    for m in manifests {
        let counts =
            [m.received, m.carried, m.stored, m.unchanged, m.merged, m.held, m.rejected, m.rejected_local];
        let counts = counts.into_iter().map(|count| count.to_string());
        lines.push([m.object.clone()].into_iter().chain(counts).chain([m.status.to_string()]).collect());
    }
    let width = |column: usize| lines.iter().map(|line| line[column].len()).max().unwrap_or(0);
    for line in &lines {
        let _ = write!(out, "  {:<1$}", line[0], width(0));
        for (column, cell) in line.iter().enumerate().take(HEADINGS.len() - 1).skip(1) {
            let _ = write!(out, "  {cell:>0$}", width(column));
        }
        let _ = writeln!(out, "  {}", line[HEADINGS.len() - 1]);
    }
    manifests.iter().flat_map(notes).for_each(|note| out.push_str(&format!("  {note}\n")));
    out
}

/// What somebody should look at. A row that a rule dropped is nothing of the kind.
fn notes(manifest: &Manifest) -> Vec<String> {
    let reasons = manifest.reasons.iter().filter_map(|reason| {
        let what = match reason.kind {
            ReasonKind::Rule => return None,
            ReasonKind::Unmappable => "cannot be mapped",
            ReasonKind::Rejected => "rejected by the Loader",
            ReasonKind::Held => "held",
            ReasonKind::MassRemoval => "not deleted without --allow-mass-removal",
        };
        let example = reason.keys.first().map_or(String::new(), |key| format!(", such as {key}"));
        Some(format!("{}: {} {what} ({}){example}", manifest.object, reason.count, reason.code))
    });
    let differences =
        manifest.reconciliation.iter().flatten().filter(|line| !line.difference().is_zero()).map(|line| {
            format!(
                "company code {}: {} {} open in SAP and {} at the Loader; {} is held or rejected",
                line.company_code, line.sap_amount, line.currency, line.loader_amount, line.explained
            )
        });
    reasons.chain(differences).collect()
}
