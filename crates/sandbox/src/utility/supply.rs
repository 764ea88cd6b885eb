//! The routine of an energy supplier: budget billing, the daily collection run and the yearly invoice.

use std::collections::BTreeSet;

use jiff::ToSpan;
use jiff::civil::Date;

use super::locks::Process;
use super::records::{AccountId, ItemId, Reason, Statistical};
use super::{Activity, Posting, Utility};

/// What a utility with budget billing has to do on later days.
#[derive(Debug, Clone)]
pub(super) struct Supply {
    /// The months from one invoice to the next, with one budget billing request each.
    pub months: u16,
    /// Everyday events are drawn so many times as often as their weight says, which keeps deaths rare.
    pub everyday_factor: u32,
    calendar: BTreeSet<(Date, Task)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Task {
    /// Starts the account's budget billing.
    MoveIn(AccountId),
    /// The item falls due.
    Collect(ItemId),
    /// Invoices the period of this budget billing document.
    Invoice(AccountId, u64),
}

impl Supply {
    pub fn new(months: u16, everyday_factor: u32) -> Self {
        Self { months, everyday_factor, calendar: BTreeSet::new() }
    }
}

pub(super) fn schedule(utility: &mut Utility, day: Date, task: Task) {
    if let Some(supply) = &mut utility.supply {
        supply.calendar.insert((day, task));
    }
}

/// Of ten accounts, eight get budget billing from that day on, and most of those pay by direct debit.
pub(super) fn sign_up(utility: &mut Utility, account: AccountId, day: Date) {
    if utility.supply.is_none() || utility.rng.u8(..10) >= 8 {
        return;
    }
    let direct_debit = utility.rng.u8(..10) < 8;
    utility.accounts.entry(account).and_modify(|account| account.terms.direct_debit = direct_debit);
    schedule(utility, day, Task::MoveIn(account));
}

/// Does all that the calendar holds up to today.
pub(super) fn do_routine(utility: &mut Utility, activity: &mut Activity) {
    while let Some(supply) = &mut utility.supply
        && supply.calendar.first().is_some_and(|(day, _)| *day <= utility.today)
        && let Some((_, task)) = supply.calendar.pop_first()
    {
        let months = supply.months;
        let done = match task {
            Task::MoveIn(account) => start_period(utility, account, months).map(|()| "budget_billing"),
            Task::Collect(item) => collect(utility, item),
            Task::Invoice(account, budget) => invoice(utility, account, budget)
                .and_then(|()| start_period(utility, account, months))
                .map(|()| "periodic_invoice"),
        };
        if let Some(name) = done {
            *activity.entry(name).or_default() += 1;
        }
    }
}

fn start_period(utility: &mut Utility, account: AccountId, months: u16) -> Option<()> {
    let units = utility.rng.i64(30..250) * 100;
    let requests = utility.post_budget_units(account, units, months).ok()?;
    let last_day = utility.today.saturating_add(i32::from(months).months());
    schedule(utility, last_day, Task::Invoice(account, requests[0].document));
    Some(())
}

/// SAP debits the item unless a lock stops it. Most of the other customers transfer the money in time.
fn collect(utility: &mut Utility, id: ItemId) -> Option<&'static str> {
    let item = utility.items.get(&id)?;
    if item.open_units() <= 0 || item.open_subs().any(|sub| sub.substitute.is_some()) {
        return None;
    }
    let debited = utility.accounts[&item.account].terms.direct_debit
        && !utility.locks.stop(Process::Payments, id, 0, item.account, utility.today);
    if !debited && utility.rng.u8(..10) >= 6 {
        return None;
    }
    utility.clear(id, Reason::Payment).ok()?;
    Some(if debited { "direct_debit" } else { "transfer" })
}

/// Invoicing clears the period's down payments and its unpaid requests, and posts what is left to pay.
fn invoice(utility: &mut Utility, account: AccountId, budget: u64) -> Option<()> {
    let offset: Vec<ItemId> = utility
        .items_of(account.account)
        .filter(|(id, item)| item.is_open() && (id.document == budget || item.origin == Some(budget)))
        .map(|(id, _)| *id)
        .collect();
    let clearing = utility.next_clearing(Reason::Invoicing);
    offset.into_iter().for_each(|id| utility.clear_whole(id, clearing));
    let rest = utility.rng.i64(-15_000..40_000);
    let posting = Posting { text: "Jahresrechnung", statistical: Statistical::No, ..Posting::default() };
    utility.post_units(account, &posting, &[rest]).ok().map(drop)
}
