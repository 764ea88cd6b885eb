//! Leases, and the fences that stop a writer who has lost one.
//!
//! Every write is a transaction that checks who holds the lease. Two transactions that touch one item
//! cancel each other, even if both only check it. So the holder's name is copied into one fence for each
//! lane of parallel writes, and renewing touches none of them.

use std::time::Duration;

use duebridge_engine::store::{Lease, StoreError};

use super::lanes::LANES;
use super::table::{Attribute, Condition, Item, Operation, Step, Table};

const HOLDER: &str = "holder";
const EXPIRES: &str = "expires_ms";

pub(super) fn acquire(table: &Table, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
    let now = table.aws.clock().now().as_millisecond();
    let free =
        vec![Condition::Lacks(HOLDER), held_by(lease), Condition::Below(EXPIRES, Attribute::number(now + 1))];
    take(table, lease, ttl, free)
}

pub(super) fn take_over(table: &Table, lease: &Lease, ttl: Duration) -> Result<bool, StoreError> {
    // It goes round again only when the holder has changed between the read and the write.
    while let Some(held) = table.get(&address(lease))?
        && let Some(holder) = held.text(HOLDER).filter(|holder| lease.has_same_owner(holder))
    {
        if take(table, lease, ttl, vec![Condition::Equals(HOLDER, Attribute::text(holder))])? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Puts the holder's name on the lease and all its fences, if any of the conditions holds.
fn take(table: &Table, lease: &Lease, ttl: Duration, conditions: Vec<Condition>) -> Result<bool, StoreError> {
    let mut steps = vec![Step(Operation::Put(record(table, lease, ttl)), conditions)];
    steps.extend((0..LANES).map(|lane| {
        Step(
            Operation::Put(fence_address(lease, lane).with(HOLDER, Attribute::text(&lease.holder))),
            Vec::new(),
        )
    }));
    Ok(table.transact(&steps)?.is_empty())
}

pub(super) fn renew(table: &Table, lease: &Lease, ttl: Duration) -> Result<(), StoreError> {
    let unmet = table.transact(&[Step(Operation::Put(record(table, lease, ttl)), vec![held_by(lease)])])?;
    if unmet.is_empty() { Ok(()) } else { Err(lost(lease)) }
}

pub(super) fn release(table: &Table, lease: &Lease) -> Result<(), StoreError> {
    let mut steps = vec![Step(Operation::Delete(address(lease)), vec![held_by(lease)])];
    steps.extend((0..LANES).map(|lane| Step(Operation::Delete(fence_address(lease, lane)), Vec::new())));
    table.transact(&steps)?;
    Ok(())
}

/// For a write that changes nothing, and so needs no transaction.
pub(super) fn check(table: &Table, lease: &Lease) -> Result<(), StoreError> {
    let held = table.get(&address(lease))?;
    if held.is_some_and(|held| held.text(HOLDER) == Some(&lease.holder)) { Ok(()) } else { Err(lost(lease)) }
}

/// One lane's right to write. Without a lease it stops nothing.
#[derive(Clone, Copy)]
pub(super) struct Fence<'a> {
    pub lease: Option<&'a Lease>,
    pub lane: usize,
}

impl Fence<'_> {
    /// Like [`Table::transact`], with room for one step less.
    pub fn transact(self, table: &Table, mut steps: Vec<Step>) -> Result<Vec<usize>, StoreError> {
        let Some(lease) = self.lease else { return Ok(table.transact(&steps)?) };
        steps.push(Step(Operation::Check(fence_address(lease, self.lane)), vec![held_by(lease)]));
        let unmet = table.transact(&steps)?;
        if unmet.contains(&(steps.len() - 1)) { Err(lost(lease)) } else { Ok(unmet) }
    }
}

fn address(lease: &Lease) -> Item {
    Item::at("lease", &lease.name)
}

fn fence_address(lease: &Lease, lane: usize) -> Item {
    Item::at(&format!("fence{lane}"), &lease.name)
}

fn record(table: &Table, lease: &Lease, ttl: Duration) -> Item {
    let ttl = i64::try_from(ttl.as_millis()).unwrap_or(i64::MAX);
    let expires = table.aws.clock().now().as_millisecond().saturating_add(ttl);
    address(lease).with(HOLDER, Attribute::text(&lease.holder)).with(EXPIRES, Attribute::number(expires))
}

fn held_by(lease: &Lease) -> Condition {
    Condition::Equals(HOLDER, Attribute::text(&lease.holder))
}

fn lost(lease: &Lease) -> StoreError {
    StoreError::LeaseLost(lease.name.clone())
}
