//! From a control plane's request to the work that it stands for. Whoever holds the state then does that work: first
//! the command with [`perform`](super::perform), and unless that has failed, the run.

use duebridge_config::DesiredState;
use duebridge_control_api::{Assignment, MoveKind, Order, RELEASE, RequestEnd, RequestKind, RequestStatus};

use super::{EraseRequest, PreviewRequest, RefreshRequest, Request, ResendRequest};
use crate::{Flags, Moved};

#[derive(Debug, Clone)]
pub enum Work {
    Run(Flags),
    Command(Request),
    /// A command that leaves something for a run to send.
    CommandAndRun(Request, Flags),
}

/// Why a request is not begun.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Declined {
    #[error("the collector is at release {RELEASE}, which does not know this request; upgrade it")]
    Unknown,
    #[error(
        "the customer has not allowed `{0}`. They can add it to the collector's `--allow-requests` or the AWS \
         module's `allow_requests`, or give the command themselves"
    )]
    NotAllowed(RequestKind),
    #[error(
        "the collector does not have the settings that this request was made for; look at them, and ask again. \
         On AWS, they must be deployed first"
    )]
    OtherSettings,
}

impl From<Declined> for RequestEnd {
    fn from(declined: Declined) -> Self {
        Self::saying(RequestStatus::Declined, declined)
    }
}

impl Work {
    /// `allowed` are the guarded kinds that the customer has named.
    pub fn of(
        assignment: &Assignment,
        allowed: &[RequestKind],
        config: &DesiredState,
    ) -> Result<Self, Declined> {
        let order = Order::from_json(assignment.order.clone()).map_err(|_| Declined::Unknown)?;
        if order.kind.is_guarded() && !allowed.contains(&order.kind) {
            return Err(Declined::NotAllowed(order.kind));
        }
        // A move is confirmed for the addresses that the person saw, and for no later ones.
        let revision = config.revision.unwrap_or_default();
        if revision < assignment.revision
            || (order.kind == RequestKind::ConfirmMove && revision != assignment.revision)
        {
            return Err(Declined::OtherSettings);
        }
        Ok(Self::of_order(order))
    }

    fn of_order(Order { kind, debtor, dry_run, object, moved, variant_version, at_most }: Order) -> Self {
        let debtor = debtor.unwrap_or_default();
        let reconcile = Flags { reconcile: true, ..Flags::default() };
        match kind {
            RequestKind::Run => Self::Run(Flags::default()),
            RequestKind::Reconcile => Self::Run(reconcile),
            RequestKind::AllowMassRemoval => {
                let most_removed = Some(at_most.unwrap_or_default());
                Self::Run(Flags { allow_mass_removal: true, most_removed, ..Flags::default() })
            }
            RequestKind::ConfirmMove => {
                let moved = if moved == Some(MoveKind::Keep) { Moved::Keep } else { Moved::Resend };
                Self::Run(Flags { moved: Some(moved), ..Flags::default() })
            }
            RequestKind::Check => Self::Command(Request::Check),
            RequestKind::Preview => {
                Self::Command(Request::Preview(PreviewRequest { variant_version, ..Default::default() }))
            }
            RequestKind::Refresh => Self::Command(Request::Refresh(RefreshRequest { debtor })),
            RequestKind::Erase => {
                Self::Command(Request::Erase(EraseRequest { debtor, undo: false, dry_run }))
            }
            RequestKind::Resend => {
                Self::CommandAndRun(Request::Resend(ResendRequest { object, id: None }), reconcile)
            }
        }
    }
}
