//! How much is kept of each field of a manifest. Texts are counted in characters.
//!
//! A manifest past a limit is cut down and not refused, since a collector drops a refused one, and with it
//! perhaps the news of a failure.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use duebridge_control_api::{Manifest, Overstated, Reason, Reconciliation, TargetReport, Verdict};

const ERROR: usize = 2000;
const NAME: usize = 100;
const CODE: usize = 40;
const REASONS: usize = 50;
const KEYS: usize = 10;
const BLOCKING_REASONS: usize = 30;
pub(crate) const LINES: usize = 1000;
/// A record has 64 objects at most. The rest is room for those that were taken out in mid-run.
pub(crate) const OBJECTS_OF_A_RUN: usize = 128;

/// Takes out the middle of a text that is too long, since a message starts with its cause and ends with its remedy.
pub(crate) fn shortened(text: &str, most: usize) -> String {
    const GAP: &str = " … ";
    let length = text.chars().count();
    if length <= most {
        return text.to_owned();
    }
    let kept = (most - GAP.chars().count()) / 2;
    let head: String = text.chars().take(kept).collect();
    let tail: String = text.chars().skip(length - kept).collect();
    // A word is cut only if it is very long.
    let head = head.rsplit_once(' ').filter(|(_, part)| part.len() < 30).map_or(&*head, |(words, _)| words);
    let tail = tail.split_once(' ').filter(|(part, _)| part.len() < 30).map_or(&*tail, |(_, words)| words);
    format!("{head}{GAP}{tail}")
}

fn shorten(text: &mut String, most: usize) {
    *text = shortened(text, most);
}

pub(crate) fn limit(manifest: &mut Manifest) {
    manifest.error.iter_mut().for_each(|error| shorten(error, ERROR));
    limit_reasons(&mut manifest.reasons);
    limit_overstated(&mut manifest.overstated);
    manifest.reconciliation.iter_mut().for_each(limit_reconciliation);
}

pub(crate) fn limit_target(target: &mut TargetReport) {
    target.error.iter_mut().for_each(|error| shorten(error, ERROR));
    limit_reasons(&mut target.reasons);
}

/// The rarest reasons become one `other` of each kind, so that every row is still counted.
fn limit_reasons(reasons: &mut Vec<Reason>) {
    if reasons.len() > REASONS {
        reasons.sort_by_key(|reason| Reverse(reason.count));
        let mut others = BTreeMap::new();
        for Reason { kind, count, since, .. } in reasons.split_off(REASONS) {
            let first = Reason { kind, code: "other".into(), count: 0, keys: Vec::new(), since };
            let other = others.entry(kind).or_insert(first);
            other.count = other.count.saturating_add(count);
            other.since = other.since.into_iter().chain(since).min();
        }
        reasons.extend(others.into_values());
    }
    for reason in reasons {
        shorten(&mut reason.code, NAME);
        reason.keys.truncate(KEYS);
        reason.keys.iter_mut().for_each(|key| shorten(key, NAME));
    }
}

fn limit_overstated(lines: &mut Vec<Overstated>) {
    if lines.len() > LINES {
        let count = lines.drain(LINES..).map(|line| line.count).fold(0, u64::saturating_add);
        lines.push(Overstated { count, ..Overstated::default() });
    }
    for line in lines {
        shorten(&mut line.company_code, CODE);
        shorten(&mut line.currency, CODE);
    }
}

fn limit_reconciliation(lines: &mut Vec<Reconciliation>) {
    if lines.len() > LINES {
        lines.sort_by_key(|line| (line.verdict() != Verdict::Differs, line.verdict() == Verdict::Equal));
        lines.truncate(LINES);
    }
    for line in lines {
        shorten(&mut line.company_code, CODE);
        shorten(&mut line.currency, CODE);
        if let Some(dunning) = &mut line.dunning {
            let mut reasons = Vec::from_iter(std::mem::take(&mut dunning.reasons));
            reasons.sort_by_key(|(_, share)| Reverse(share.count));
            let kept = reasons.into_iter().take(BLOCKING_REASONS);
            dunning.reasons = kept.map(|(reason, share)| (shortened(&reason, CODE), share)).collect();
        }
    }
}
