//! Business locks, as SAP keeps them in the table DFKKLOCKS.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::{CompactString, format_compact};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::records::{AccountId, ItemId, Validity};

/// What a lock is set on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Locked {
    /// One sub-item, by its number. An [`ItemId`] converts to its sub-item 0.
    Item(ItemId, u16),
    Account(AccountId),
    /// A supply contract of this account.
    Contract(AccountId),
    Partner(u64),
}

impl From<ItemId> for Locked {
    fn from(item: ItemId) -> Self {
        Self::Item(item, 0)
    }
}

impl From<AccountId> for Locked {
    fn from(account: AccountId) -> Self {
        Self::Account(account)
    }
}

/// What a lock keeps SAP from doing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Process {
    #[default]
    Dunning,
    /// Collecting by direct debit.
    Payments,
    /// Charging interest, which has no bearing on dunning.
    Interest,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lock {
    pub on: Locked,
    pub process: Process,
    /// The customer's own code: a digit or a capital letter.
    pub reason: char,
    pub validity: Validity,
}

impl Lock {
    /// A dunning lock without a first or last day.
    pub fn dunning(on: impl Into<Locked>) -> Self {
        Self { on: on.into(), process: Process::Dunning, reason: 'A', validity: Validity::default() }
    }

    /// A payment lock without a first or last day: process `10` on an item, and `02` on anything else.
    pub fn payments(on: impl Into<Locked>) -> Self {
        Self { process: Process::Payments, ..Self::dunning(on) }
    }

    /// Both days count.
    #[must_use]
    pub fn valid(self, from: Date, until: Date) -> Self {
        Self { validity: Validity { from, until }, ..self }
    }
}

/// A row of the table. The fields are its key, in the key's order.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LockRow {
    pub object: CompactString,
    pub category: &'static str,
    pub process: &'static str,
    pub reason: char,
    pub from: Date,
    pub until: Date,
    pub partner: u64,
    pub account: Option<u64>,
}

impl LockRow {
    /// The categories of contracts and partners are made up, since SAP's are not published.
    fn new(lock: &Lock, holder: AccountId) -> Self {
        let AccountId { account, partner } = holder;
        let (object, category) = match lock.on {
            Locked::Item(ItemId { document, repetition, item }, sub_item) => {
                (format_compact!("{document:012}{repetition:03}{item:04}{sub_item:03}"), "02")
            }
            Locked::Account(_) => (format_compact!("{account:012}{partner:010}"), "06"),
            Locked::Contract(_) => (format_compact!("{account:020}"), "91"),
            Locked::Partner(_) => (format_compact!("{partner:010}"), "92"),
        };
        let process = match (lock.process, lock.on) {
            (Process::Dunning, _) => "01",
            (Process::Payments, Locked::Item(..)) => "10",
            (Process::Payments, _) => "02",
            (Process::Interest, _) => "04",
        };
        let account = (!matches!(lock.on, Locked::Partner(_))).then_some(account);
        let Validity { from, until } = lock.validity;
        Self { object, category, process, reason: lock.reason, from, until, partner, account }
    }
}

/// How far a lock reaches. A lock on an account reaches all partners who hold it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    SubItem(ItemId, u16),
    Account(u64),
    Partner(u64),
}

impl From<Locked> for Reach {
    fn from(on: Locked) -> Self {
        match on {
            Locked::Item(item, sub_item) => Self::SubItem(item, sub_item),
            Locked::Account(id) | Locked::Contract(id) => Self::Account(id.account),
            Locked::Partner(partner) => Self::Partner(partner),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Locks {
    rows: BTreeSet<LockRow>,
    by_reach: BTreeMap<Reach, Vec<(Lock, LockRow)>>,
}

impl Locks {
    /// Setting a lock that exists changes nothing.
    pub fn set(&mut self, lock: Lock, holder: AccountId) {
        let row = LockRow::new(&lock, holder);
        if self.rows.insert(row.clone()) {
            self.by_reach.entry(lock.on.into()).or_default().push((lock, row));
        }
    }

    /// Gives `None` when there is no such lock.
    pub fn lift(&mut self, lock: Lock) -> Option<()> {
        let alike = self.by_reach.get_mut(&lock.on.into())?;
        let position = alike.iter().position(|(known, _)| *known == lock)?;
        self.rows.remove(&alike.remove(position).1);
        Some(())
    }

    pub fn all(&self) -> impl Iterator<Item = Lock> {
        self.by_reach.values().flatten().map(|(lock, _)| *lock)
    }

    /// In key order.
    pub fn rows(&self) -> impl Iterator<Item = &LockRow> {
        self.rows.iter()
    }

    /// Whether a lock on the sub-item, its account or its partner stops the process on that day.
    pub fn stop(&self, process: Process, item: ItemId, sub_item: u16, holder: AccountId, day: Date) -> bool {
        [Reach::SubItem(item, sub_item), Reach::Account(holder.account), Reach::Partner(holder.partner)]
            .iter()
            .filter_map(|reach| self.by_reach.get(reach))
            .flatten()
            .filter(|(lock, _)| lock.process == process && lock.validity.holds(day))
            // A mandate may be another partner's, or serve the account's other contracts.
            .any(|(lock, _)| match (process, lock.on) {
                (Process::Payments, Locked::Account(on)) => on == holder,
                (Process::Payments, Locked::Contract(_)) => false,
                _ => true,
            })
    }
}
