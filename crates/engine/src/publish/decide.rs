//! What is to become of one row. No I/O.

use duebridge_model::{Ready, Unmappable};
use jiff::Timestamp;

use super::{IntermediateStates, Settings};
use crate::{RowState, Trouble, TroubleKind};

/// A row that its item gives.
pub(super) struct Given<'a> {
    /// With the hash of its JSON.
    pub content: Result<(&'a Ready, u64), &'a Unmappable>,
    /// The conditions of completeness that its item fails.
    pub waits_for: &'a [&'a str],
    /// The object and id of a parent that the target lacks.
    pub missing_parent: Option<(&'a str, &'a str)>,
    /// This pass has had the target's answer for it already.
    pub tried: bool,
}

pub(super) enum Decision {
    Send,
    Unchanged,
    Trouble(Box<Trouble>),
}

pub(super) fn given(row: &Given<'_>, state: &RowState, settings: &Settings, now: Timestamp) -> Decision {
    let trouble = |kind, code: &str, message: String| {
        let since = state.trouble.as_ref().filter(|old| old.kind == kind).map_or(now, |old| old.since);
        let balance = row.content.ok().and_then(|(ready, _)| ready.balance.clone());
        Box::new(Trouble { balance, ..Trouble::new(kind, code, message, since) })
    };
    let certain = state.accepted.as_ref().filter(|_| !state.unknown);
    let hash = row.content.map(|(_, hash)| hash);
    if certain.is_some_and(|accepted| Ok(accepted.hash) == hash) {
        return Decision::Unchanged;
    }
    if !row.waits_for.is_empty() && settings.intermediate_states != IntermediateStates::Send {
        return Decision::Trouble(trouble(
            TroubleKind::Held,
            "incomplete",
            format!("waits for {}", row.waits_for.join(", ")),
        ));
    }
    let hash = match hash {
        Ok(hash) => hash,
        Err(fault) => {
            return Decision::Trouble(trouble(
                TroubleKind::Unmappable,
                &fault.code,
                fault.message.to_string(),
            ));
        }
    };
    if certain.is_some() && settings.intermediate_states == IntermediateStates::Once {
        let message = "it has changed since it was sent, and the target cannot update";
        return Decision::Trouble(trouble(TroubleKind::Conflict, "changed", message.to_owned()));
    }
    if let Some(rejected) =
        state.trouble.as_ref().filter(|old| old.kind == TroubleKind::Rejected && old.hash == hash)
        && (row.tried || !settings.retry_rejected)
    {
        return Decision::Trouble(rejected.clone());
    }
    if let Some((object, id)) = row.missing_parent {
        let mut held =
            trouble(TroubleKind::Held, &format!("waits_for_{object}"), format!("waits for {object} {id}"));
        held.parent = Some((object.to_owned(), id.to_owned()));
        return Decision::Trouble(held);
    }
    Decision::Send
}

/// A row that the target may have, and that its item does not give.
pub(super) struct Missing<'a> {
    /// The item itself was deleted.
    pub deleted: bool,
    /// The item is incomplete or cannot be mapped, so it says nothing about its rows.
    pub in_doubt: bool,
    /// The row that this one is a part of.
    pub whole: Option<&'a RowState>,
}

pub(super) enum Absence {
    /// Nothing is decided until the item is sound again.
    Wait,
    /// It stays at the target for good.
    Leave,
    Remove,
    Trouble(Box<Trouble>),
}

pub(super) fn missing(row: &Missing<'_>, state: &RowState, settings: &Settings, now: Timestamp) -> Absence {
    let trouble = |kind, code, message| {
        let since = state.trouble.as_ref().filter(|old| old.kind == kind).map_or(now, |old| old.since);
        Absence::Trouble(Box::new(Trouble::new(kind, code, message, since)))
    };
    let kept = state.accepted.as_ref().is_some_and(|accepted| accepted.keep);
    let foreign = state.balance().is_some_and(|balance| {
        !settings.groups.is_empty() && !settings.groups.iter().any(|group| *group == balance.group)
    });
    match row.whole {
        _ if row.in_doubt => Absence::Wait,
        _ if (kept || foreign) && !row.deleted => Absence::Leave,
        _ if settings.intermediate_states == IntermediateStates::Once && !state.unknown => trouble(
            TroubleKind::Conflict,
            "deleted",
            "it is gone since it was sent, and the target cannot delete",
        ),
        Some(whole) if whole.left => Absence::Leave,
        Some(whole) if whole.trouble_kind() == Some(TroubleKind::MassRemoval) => trouble(
            TroubleKind::MassRemoval,
            "with_parent",
            "its delete is held with that of the row it is a part of",
        ),
        // The whole's removal takes its parts along. Until then this one stays listed, since the whole may come
        // back without it, and nothing else would bring it up again.
        Some(whole) if whole.removing && !whole.allowed => {
            trouble(TroubleKind::Held, "with_parent", "its delete waits for that of the row it is a part of")
        }
        _ => Absence::Remove,
    }
}
