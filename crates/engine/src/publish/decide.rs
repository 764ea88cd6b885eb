//! What is to become of one row. No I/O.

use duebridge_model::{Ready, Unmappable};
use jiff::Timestamp;

use crate::ledger::INCOMPLETE;
use crate::{Destination, IntermediateStates, RowError, RowErrorKind, RowState};

pub(super) const WAITS_FOR_SOURCE: &str = "waits_for_source";

/// A row that its item gives.
pub(super) struct Given<'a> {
    /// With the hash of its JSON.
    pub content: Result<(&'a Ready, u64), &'a Unmappable>,
    /// The conditions of completeness that its item fails.
    pub waits_for: &'a [&'a str],
    /// The object and id of a parent that the target lacks.
    pub missing_parent: Option<(&'a str, &'a str)>,
    /// It would become dunnable, and the part of its source that is not read yet may speak against that.
    pub premature: bool,
    /// It may be an old row under a new id, and that one is still at the target.
    pub renamed: bool,
    /// This pass has had the target's answer for it already.
    pub tried: bool,
    /// This pass sends rejected rows again although they have not changed.
    pub retries: bool,
}

pub(super) enum Decision {
    Send,
    Unchanged,
    Fail(Box<RowError>),
}

pub(super) fn given(row: &Given<'_>, state: &RowState, to: &Destination, now: Timestamp) -> Decision {
    let error = |kind, code: &str, message: String| {
        let since = state.failing_since(kind, now);
        let balance = row.content.ok().and_then(|(ready, _)| ready.balance.clone());
        Box::new(RowError { balance, ..RowError::new(kind, code, message, since) })
    };
    let certain = state.accepted.as_ref().filter(|_| !state.unknown);
    let hash = row.content.map(|(_, hash)| hash);
    if certain.is_some_and(|accepted| Ok(accepted.hash) == hash) {
        return Decision::Unchanged;
    }
    if !row.waits_for.is_empty() && to.intermediate_states != IntermediateStates::Send {
        return Decision::Fail(error(
            RowErrorKind::Held,
            INCOMPLETE,
            format!("waits for {}", row.waits_for.join(", ")),
        ));
    }
    let hash = match hash {
        Ok(hash) => hash,
        Err(fault) => {
            return Decision::Fail(error(RowErrorKind::Unmappable, &fault.code, fault.message.to_string()));
        }
    };
    if certain.is_some() && to.intermediate_states == IntermediateStates::Once {
        let message = "it has changed since it was sent, and the target cannot update";
        return Decision::Fail(error(RowErrorKind::Conflict, "changed", message.to_owned()));
    }
    let stays = (state.is_rejected_as(hash) && (row.tried || row.premature || !row.retries))
        || (state.is_held_back_as(hash) && row.tried);
    if let Some(error) = state.error.as_ref().filter(|_| stays) {
        return Decision::Fail(error.clone());
    }
    if row.renamed {
        let message = "the model has given it a new id, and it waits for the delete of the old one";
        return Decision::Fail(error(RowErrorKind::Held, "new_id", message.to_owned()));
    }
    if let Some((object, id)) = row.missing_parent {
        let mut held =
            error(RowErrorKind::Held, &format!("waits_for_{object}"), format!("waits for {object} {id}"));
        held.parent = Some((object.to_owned(), id.to_owned()));
        return Decision::Fail(held);
    }
    if row.premature {
        let message = "waits until its source has been read to the end, since the rest may block it";
        return Decision::Fail(error(RowErrorKind::Held, WAITS_FOR_SOURCE, message.to_owned()));
    }
    Decision::Send
}

/// A row that the target may have, and that its item does not give.
pub(super) struct Missing<'a> {
    pub out_of_scope: bool,
    /// The item itself was deleted.
    pub deleted: bool,
    /// The item is incomplete or cannot be mapped, so it says nothing about its rows.
    pub in_doubt: bool,
    /// The model has changed, and may have given this row a new id or dropped it.
    pub replaced: bool,
    /// The parent from the same item, which the model names in `part_of`.
    pub parent: Option<&'a RowState>,
}

pub(super) enum Absence {
    /// Nothing is decided until the item is sound again.
    Wait,
    /// It stays at the target for good.
    Retain,
    Remove,
    Fail(Box<RowError>),
}

pub(super) fn missing(row: &Missing<'_>, state: &RowState, to: &Destination, now: Timestamp) -> Absence {
    let error = |kind, code, message| {
        let since = state.failing_since(kind, now);
        Absence::Fail(Box::new(RowError::new(kind, code, message, since)))
    };
    let kept = state.accepted.as_ref().is_some_and(|accepted| accepted.keep && !row.replaced);
    let foreign = state.balance().is_some_and(|balance| {
        !to.groups.is_empty() && !to.groups.iter().any(|group| *group == balance.group)
    });
    match row.parent {
        _ if row.out_of_scope => Absence::Retain,
        _ if row.in_doubt => Absence::Wait,
        _ if (kept || foreign) && !row.deleted => Absence::Retain,
        _ if to.intermediate_states == IntermediateStates::Once && !state.unknown => error(
            RowErrorKind::Conflict,
            "deleted",
            "it is gone since it was sent, and the target cannot delete",
        ),
        Some(parent) if parent.retained => Absence::Retain,
        Some(parent) if parent.error_kind() == Some(RowErrorKind::MassRemoval) => error(
            RowErrorKind::MassRemoval,
            "with_parent",
            "its delete is held with that of the row it is a part of",
        ),
        // Deleting the parent deletes this child too. Until then the child stays listed as held: the parent may
        // come back without it, and nothing else would have it looked at again.
        Some(parent) if parent.removing && !parent.allowed => {
            error(RowErrorKind::Held, "with_parent", "its delete waits for that of the row it is a part of")
        }
        _ => Absence::Remove,
    }
}
