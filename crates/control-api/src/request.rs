//! What the person on call asks of a data handler.

use std::collections::BTreeMap;
use std::fmt;

use duebridge_config::{Invalid, check_id};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RequestKind {
    #[default]
    Run,
    Reconcile,
    Check,
    Preview,
    Refresh,
    Resend,
    Erase,
    AllowMassRemoval,
    ConfirmMove,
}

impl RequestKind {
    /// These delete at the Loader or send secrets to a new address, so the customer must allow them by name.
    pub const GUARDED: [Self; 3] = [Self::Erase, Self::AllowMassRemoval, Self::ConfirmMove];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Reconcile => "reconcile",
            Self::Check => "check",
            Self::Preview => "preview",
            Self::Refresh => "refresh",
            Self::Resend => "resend",
            Self::Erase => "erase",
            Self::AllowMassRemoval => "allow_mass_removal",
            Self::ConfirmMove => "confirm_move",
        }
    }

    pub fn is_guarded(self) -> bool {
        Self::GUARDED.contains(&self)
    }
}

impl fmt::Display for RequestKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What a changed address means: the same system (`keep`), or another one that must get everything (`resend`).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MoveKind {
    Keep,
    Resend,
}

/// What is to be done. Neither side passes over an unknown field here, since that would do something else than was asked.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Order {
    pub kind: RequestKind,
    /// The business partner's number, for `refresh` and `erase`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debtor: Option<String>,
    /// For `erase`: only show what the debtor still has open.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// For `resend`: only this object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// For `confirm_move`. Left out, it is `resend`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved: Option<MoveKind>,
    /// For `preview`: another version of the data handler's variant than runs use, such as the staged one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant_version: Option<u32>,
    /// For `allow_mass_removal`: how many held deletes may go, by object, and by `source:NAME` for a source that is
    /// read whole. Left out, it is what the last runs have reported as held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_most: Option<BTreeMap<String, u64>>,
}

impl Order {
    pub fn of(kind: RequestKind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub fn from_json(document: serde_json::Value) -> Result<Self, Invalid> {
        let (order, unknown) = duebridge_config::from_newer_value::<Self>(document)?;
        match unknown.first() {
            Some(field) => Err(Invalid::at(field, "is not a field of a request; take it out")),
            None => order.validate().map(|()| order),
        }
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        use RequestKind::{AllowMassRemoval, ConfirmMove, Erase, Preview, Refresh, Resend};
        let mut faults = Invalid::default();
        let fields: [(&str, bool, &[RequestKind]); 6] = [
            ("at_most", self.at_most.is_some(), &[AllowMassRemoval]),
            ("debtor", self.debtor.is_some(), &[Refresh, Erase]),
            ("dry_run", self.dry_run, &[Erase]),
            ("object", self.object.is_some(), &[Resend]),
            ("moved", self.moved.is_some(), &[ConfirmMove]),
            ("variant_version", self.variant_version.is_some(), &[Preview]),
        ];
        for (field, is_given, kinds) in fields {
            if is_given && !kinds.contains(&self.kind) {
                faults.add(field, format!("has no meaning for `{}`; take it out", self.kind));
            }
        }
        if matches!(self.kind, Refresh | Erase) {
            // A name must not end up in the control plane in place of a number.
            let is_number = |text: &String| {
                (1..=40).contains(&text.len())
                    && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
            };
            let remedy = "must be a business partner's number, such as 1000042";
            faults.require(self.debtor.as_ref().is_some_and(is_number), "debtor", remedy);
        }
        faults.check("object", self.object.as_deref().map_or(Ok(()), check_id));
        faults.into_result()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RequestStatus {
    Pending,
    Running,
    Done,
    Failed,
    Declined,
    Expired,
}

impl RequestStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Declined => "declined",
            Self::Expired => "expired",
        }
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }
}
