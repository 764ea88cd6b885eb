//! What a run asks of SAP, as the sandbox counts it.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::rig::Rig;
use super::usage::{MIB, Usage};

/// The fields by which the collector looks rows up.
const LOOKUP_FIELDS: [&str; 5] = [
    "CADocumentNumber",
    "CASubstituteDocumentNumber",
    "CAInstallmentPlan",
    "ContractAccount",
    "BusinessPartner",
];
/// For each entity set, one of the dates that its delta goes by.
const DELTA_DATES: [&str; 3] = ["CAPostingDate", "CreationDate", "CAInstallmentPlanIssueDate"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A page of a delta that brought rows. An empty one, which only confirms the end, is [`Self::Other`].
    Window,
    /// A page of locks that brought rows.
    Locks,
    DocumentsByKey,
    /// Partners, accounts or plans.
    OthersByKey,
    /// Such as `$metadata`, a count, or a page of a first read or of a reconciliation's scan.
    Other,
}

impl Purpose {
    fn of(set: &str, query: &str, rows: u64) -> Self {
        // Paging also compares keys, as in `A gt '1' or A eq '1' and B gt '2'`, but never with an upper bound.
        let names_keys = |field: &&str| {
            let equals = format!("{field} eq '");
            let mut values = query.split(&equals).skip(1).filter_map(|rest| rest.split('\'').next());
            values.any(|value| !query.contains(&format!("{field} gt '{value}'")))
                || query.contains(&format!("{field} le '"))
        };
        let is_delta = DELTA_DATES.iter().any(|field| query.contains(&format!("{field} ge ")));
        match set {
            "BusinessLock" if rows > 0 => Self::Locks,
            "BusinessLock" => Self::Other,
            _ if is_delta && rows > 0 => Self::Window,
            _ if !LOOKUP_FIELDS.iter().any(names_keys) => Self::Other,
            "BPItem" => Self::DocumentsByKey,
            _ => Self::OthersByKey,
        }
    }
}

/// One `duebridge run`, from both sides.
pub struct Traffic {
    pub usage: Usage,
    pub requests: Vec<Purpose>,
    rows: u64,
    bytes: u64,
    /// What SAP's work processes spent, which is what a single reader would wait.
    pub waits_seconds: f64,
}

impl Traffic {
    pub fn of_run(rig: &Rig, flags: &[&str]) -> Result<Self> {
        rig.admin("DELETE", "load", None)?;
        let usage = rig.run(flags)?;
        let (load, log) = (rig.get("load")?, rig.get("requests")?);
        let count = |name: &str| load[name].as_u64().with_context(|| format!("the sandbox counts no {name}"));
        let (log, made) =
            (log.as_array().context("the sandbox lists no requests")?, count("requests")? as usize);
        ensure!(
            made <= log.len(),
            "the sandbox lists only {} of {made} requests; use fewer items",
            log.len()
        );
        let purpose = |request: &Value| {
            let (set, query) = (request["object"].as_str()?, request["query"].as_str()?);
            Some(Purpose::of(set, query, request["rows"].as_u64()?))
        };
        let requests = log[log.len() - made..].iter().map(purpose).collect::<Option<_>>();
        Ok(Self {
            usage,
            requests: requests.context("the sandbox lists a request in an unknown form")?,
            rows: count("rows")?,
            bytes: count("bytes")?,
            waits_seconds: count("work_micros")? as f64 / 1e6,
        })
    }

    pub fn count(&self, purpose: Purpose) -> usize {
        self.requests.iter().filter(|request| **request == purpose).count()
    }

    /// The run whose wall time is in the middle.
    pub fn median(mut runs: Vec<Self>) -> Self {
        runs.sort_by(|one, other| one.usage.wall_seconds.total_cmp(&other.usage.wall_seconds));
        runs.swap_remove(runs.len() / 2)
    }
}

/// Prints two Markdown tables: SAP's side, and the collector's.
pub fn tables(title: &str, runs: &[(&str, &Traffic)]) {
    use Purpose::{DocumentsByKey, Locks, Other, OthersByKey, Window};
    println!(
        "\n| {title:<44} | Requests | Window | Locks | Documents by key | Others by key | Other |      Rows | MiB read | Waits s |"
    );
    println!(
        "|{:-<46}|---------:|-------:|------:|-----------------:|--------------:|------:|----------:|---------:|--------:|",
        ""
    );
    for (name, run) in runs {
        let [window, locks, documents, others, rest] =
            [Window, Locks, DocumentsByKey, OthersByKey, Other].map(|purpose| run.count(purpose));
        let (requests, rows, read, waits) =
            (run.requests.len(), run.rows, run.bytes as f64 / MIB, run.waits_seconds);
        println!(
            "| {name:<44} | {requests:8} | {window:6} | {locks:5} | {documents:16} | {others:13} | {rest:5} | {rows:9} | {read:8.1} | {waits:7.1} |"
        );
    }
    super::usage::table(title, &runs.iter().map(|(name, run)| (name, run.usage)).collect::<Vec<_>>());
}

#[cfg(test)]
mod tests {
    use super::Purpose::{self, DocumentsByKey, Locks, Other, OthersByKey, Window};

    #[test]
    fn paging_past_a_key_is_no_read_by_key() {
        let past = "CADocumentNumber gt '07' or (CADocumentNumber eq '07' and CABPItemNumber gt '1')";
        for (set, filter, rows, purpose) in [
            ("BPItem", past, 9, Other),
            ("BPItem", &format!("CAPostingDate ge 2026-01-01 and ({past})"), 9, Window),
            ("BPItem", &format!("CAPostingDate ge 2026-01-01 and ({past})"), 0, Other),
            ("BPItem", &format!("CADocumentNumber eq '08' and ({past})"), 0, DocumentsByKey),
            ("BPItem", "CADocumentNumber ge '01' and CADocumentNumber le '09'", 9, DocumentsByKey),
            ("BPItem", "CAClearingStatus eq '' or CAClearingDate ge 2026-01-01", 9, Other),
            ("A_BusinessPartner", "BusinessPartner eq '1'", 1, OthersByKey),
            ("BusinessLock", "CABusinessProcess eq '01'", 9, Locks),
        ] {
            assert_eq!(Purpose::of(set, filter, rows), purpose, "{filter}");
        }
    }
}
