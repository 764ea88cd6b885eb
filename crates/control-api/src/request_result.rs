//! What came of a request. These types have room for counts, totals and keys, and none for a row.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::bounds::{MESSAGE, NAME, cut};
use crate::{Dunning, Reason, ReasonKind, RequestStatus, Share};

/// How a request ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RequestEnd {
    /// `done`, `failed` or `declined`.
    pub status: RequestStatus,
    #[serde(default)]
    pub result: RequestResult,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct RequestResult {
    /// Why it failed or was declined, or what is left to do.
    pub message: Option<String>,
    /// The run that it started.
    pub run_id: Option<String>,
    /// What a preview used.
    pub variant: Option<String>,
    pub variant_version: Option<u32>,
    pub objects: Vec<ObjectCounts>,
    pub totals: Vec<OpenAmounts>,
    pub checks: Vec<CheckLine>,
}

/// The counts that the request's kind has, with the meanings that they have in a manifest.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ObjectCounts {
    pub object: String,
    pub received: Option<u64>,
    /// In a preview, what would be sent. It is split into `new`, `changed` and `deleted`.
    pub stored: Option<u64>,
    pub new: Option<u64>,
    pub changed: Option<u64>,
    pub deleted: Option<u64>,
    pub unchanged: Option<u64>,
    pub held: Option<u64>,
    pub rejected: Option<u64>,
    pub rejected_local: Option<u64>,
    /// The rows that the next run sends again, or that an erasure would delete.
    pub marked: Option<u64>,
    pub reasons: Vec<Reason>,
}

/// What is open in one company code and currency.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct OpenAmounts {
    pub company_code: String,
    pub currency: String,
    /// At the Loader. For `erase`, what the debtor had before anything was deleted.
    pub loader: Share,
    /// At the Loader, if what was previewed were sent.
    pub after: Option<Share>,
    /// Null unless every open item was read.
    pub sap: Option<Share>,
    pub dunning: Option<Dunning>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct CheckLine {
    pub name: String,
    pub ok: bool,
    /// Of a failure, its cause and its remedy.
    pub detail: String,
}

impl ObjectCounts {
    /// Whether the Loader lacks the current version of some row.
    pub fn falls_short(&self) -> bool {
        self.rejected.max(self.held) > Some(0)
            || self.reasons.iter().any(|reason| reason.kind == ReasonKind::Unmappable)
    }
}

impl RequestEnd {
    pub fn saying(status: RequestStatus, message: impl ToString) -> Self {
        Self { status, result: RequestResult { message: Some(message.to_string()), ..Default::default() } }
    }
}

impl RequestResult {
    /// Cuts texts and lists down to what the control plane keeps, and says so if a line is lost.
    pub fn bound(&mut self) {
        const LINES: usize = 1000;
        const REASONS: usize = 20;
        self.message.iter_mut().for_each(|message| cut(message, MESSAGE));
        self.run_id.iter_mut().chain(&mut self.variant).for_each(|name| cut(name, NAME));
        if self.objects.len() > 64 || self.totals.len() > LINES || self.checks.len() > 200 {
            let message = self.message.take().unwrap_or_default();
            self.message = Some(format!("Only the first lines are kept. {message}").trim_end().to_owned());
            self.checks.sort_by_key(|check| check.ok);
        }
        self.objects.truncate(64);
        self.totals.truncate(LINES);
        self.checks.truncate(200);
        for counts in &mut self.objects {
            cut(&mut counts.object, NAME);
            counts.reasons.sort_by_key(|reason| std::cmp::Reverse(reason.count));
            counts.reasons.truncate(REASONS);
            for reason in &mut counts.reasons {
                reason.keys.truncate(5);
                reason.keys.iter_mut().chain([&mut reason.code]).for_each(|text| cut(text, NAME));
            }
        }
        for line in &mut self.totals {
            [&mut line.company_code, &mut line.currency].into_iter().for_each(|code| cut(code, 20));
            if let Some(Dunning { reasons, .. }) = &mut line.dunning {
                let kept = std::mem::take(reasons).into_iter().filter(|(reason, _)| reason.len() <= NAME);
                *reasons = kept.take(REASONS).collect();
            }
        }
        for check in &mut self.checks {
            cut(&mut check.name, NAME);
            cut(&mut check.detail, MESSAGE);
        }
    }
}
