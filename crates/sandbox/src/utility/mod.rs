//! The simulated utility's books, and the business that changes them.

mod business;
mod chance;
mod clearing;
mod index;
mod locks;
mod money;
mod names;
mod obstacles;
mod partners;
mod plans;
mod posting;
pub(crate) mod records;
mod seed;
mod supply;

use std::collections::{BTreeMap, BTreeSet};

use jiff::ToSpan;
use jiff::civil::Date;

pub use business::{Activity, Changes};
pub(crate) use index::Index;
use index::Indexes;
pub(crate) use locks::LockRow;
use locks::Locks;
pub use locks::{Lock, Locked, Process};
pub use money::Currency;
pub use posting::Posting;
use records::{Account, AccountId, ItemId, Partner, Plan, Receivable, code_text};
pub use seed::Shape;
use supply::Supply;

/// A scripted event that SAP would not book. The books are unchanged.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub(crate) String);

// Each range starts well short of its field's width, so that padding shows. Partners and addresses
// soon gain a digit, so that text order and SAP's order differ.
const FIRST_PARTNER: u64 = 999_996;
const FIRST_ADDRESS: u64 = 99_990;
const FIRST_ACCOUNT: u64 = 20_000_001;
const FIRST_DOCUMENT: u64 = 4_711_001;
const FIRST_SUBSTITUTE: u64 = 8_000_000_001;
const FIRST_CLEARING: u64 = 9_000_000_001;

#[derive(Debug, Clone)]
struct NumberRange {
    first: u64,
    next: u64,
}

impl NumberRange {
    fn new(first: u64) -> Self {
        Self { first, next: first }
    }

    fn draw(&mut self) -> u64 {
        self.next += 1;
        self.next - 1
    }

    /// Any of the `latest` numbers drawn.
    fn pick(&self, rng: &mut fastrand::Rng, latest: u64) -> Option<u64> {
        let from = self.next.saturating_sub(latest).max(self.first);
        (from < self.next).then(|| rng.u64(from..self.next))
    }
}

/// A utility company's FI-CA data. Every event is booked on [`Utility::today`].
#[derive(Debug, Clone)]
pub struct Utility {
    today: Date,
    rng: fastrand::Rng,
    company_codes: Vec<String>,
    events_per_day: usize,
    pub(crate) partners: BTreeMap<u64, Partner>,
    pub(crate) accounts: BTreeMap<AccountId, Account>,
    pub(crate) items: BTreeMap<ItemId, Receivable>,
    pub(crate) plans: BTreeMap<u64, Plan>,
    /// The original items of each plan, collective bill and promise to pay.
    pub(crate) originals: BTreeMap<u64, Vec<ItemId>>,
    /// Archived and vanished items, as they last were.
    pub(crate) removed: BTreeMap<ItemId, Receivable>,
    /// Amount and open amount before each change.
    pub(crate) earlier_amounts: BTreeMap<ItemId, Vec<(i64, i64)>>,
    pub(crate) hidden_company_codes: BTreeSet<String>,
    pub(crate) locks: Locks,
    pub(crate) indexes: Indexes,
    /// By document, the row that a service shows in place of unpaid repetitions, if it does not expand them.
    pub(crate) templates: BTreeMap<u64, Receivable>,
    /// Only a realistic utility has it.
    supply: Option<Supply>,
    rows: usize,
    partner_numbers: NumberRange,
    address_numbers: NumberRange,
    account_numbers: NumberRange,
    document_numbers: NumberRange,
    substitute_numbers: NumberRange,
    clearing_numbers: NumberRange,
}

impl Utility {
    /// No partners and no items, to script from.
    pub fn empty(today: Date) -> Self {
        Self {
            today,
            rng: fastrand::Rng::with_seed(0),
            company_codes: vec!["1000".to_owned()],
            events_per_day: business::FEWEST_EVENTS_PER_DAY,
            partners: BTreeMap::new(),
            accounts: BTreeMap::new(),
            items: BTreeMap::new(),
            plans: BTreeMap::new(),
            originals: BTreeMap::new(),
            removed: BTreeMap::new(),
            earlier_amounts: BTreeMap::new(),
            hidden_company_codes: BTreeSet::new(),
            locks: Locks::default(),
            indexes: Indexes::default(),
            templates: BTreeMap::new(),
            supply: None,
            rows: 0,
            partner_numbers: NumberRange::new(FIRST_PARTNER),
            address_numbers: NumberRange::new(FIRST_ADDRESS),
            account_numbers: NumberRange::new(FIRST_ACCOUNT),
            document_numbers: NumberRange::new(FIRST_DOCUMENT),
            substitute_numbers: NumberRange::new(FIRST_SUBSTITUTE),
            clearing_numbers: NumberRange::new(FIRST_CLEARING),
        }
    }

    pub fn today(&self) -> Date {
        self.today
    }

    /// Changes the date and books nothing. Set it back for a moment to backdate any event.
    pub fn set_today(&mut self, today: Date) {
        self.today = today;
    }

    /// The number of `BPItem` rows, that is of sub-items.
    pub fn item_rows(&self) -> usize {
        self.rows
    }

    /// The open receivables that belong in `open_items`, in key order.
    pub fn open_items(&self) -> impl Iterator<Item = ItemId> {
        self.items.iter().filter(|(_, item)| item.carries_debt() && item.is_open()).map(|(id, _)| *id)
    }

    /// The services stop showing the company code's accounts, items and plans, as after a lost
    /// authorization. What the Loader ought to hold stays the same.
    pub fn hide_company_code(&mut self, company_code: &str) {
        self.hidden_company_codes.insert(company_code.to_owned());
    }

    pub fn show_company_code(&mut self, company_code: &str) {
        self.hidden_company_codes.remove(company_code);
    }

    pub fn set_lock(&mut self, lock: Lock) -> Result<(), Refused> {
        if code_text(lock.reason).is_none() || lock.validity.from > lock.validity.until {
            let rule = "a lock's reason is a digit or a capital letter, and it does not end before it starts";
            return Err(Refused(rule.to_owned()));
        }
        let holder = match lock.on {
            Locked::Item(id, _) => self.item(id)?.account,
            Locked::Account(id) | Locked::Contract(id) => self.account_mut(id).map(|_| id)?,
            Locked::Partner(partner) => {
                self.partner_mut(partner).map(|_| AccountId { account: 0, partner })?
            }
        };
        self.locks.set(lock, holder);
        Ok(())
    }

    /// Deletes the lock's row, which leaves no trace.
    pub fn lift_lock(&mut self, lock: Lock) -> Result<(), Refused> {
        self.locks
            .lift(lock)
            .ok_or_else(|| Refused("there is no such lock; name it as it was set".to_owned()))
    }

    /// All locks, whether valid today or not.
    pub fn locks(&self) -> impl Iterator<Item = Lock> {
        self.locks.all()
    }

    fn items_of(&self, account: u64) -> impl Iterator<Item = (&ItemId, &Receivable)> {
        self.indexes.account.within(account..=account).flatten().flat_map(|document| self.document(*document))
    }

    pub(crate) fn document(&self, document: u64) -> impl Iterator<Item = (&ItemId, &Receivable)> {
        self.items.range(ItemId::first_of(document)..=ItemId::last_of(document))
    }

    pub(crate) fn item(&self, id: ItemId) -> Result<&Receivable, Refused> {
        self.items.get(&id).ok_or_else(|| Refused(format!("there is no item {id}")))
    }

    fn open_item(&self, id: ItemId) -> Result<&Receivable, Refused> {
        Some(self.item(id)?)
            .filter(|item| item.is_open())
            .ok_or_else(|| Refused(format!("item {id} is not open")))
    }

    /// Every change to an item goes through here, so that no amount it ever had is forgotten.
    fn change_item(&mut self, id: ItemId, change: impl FnOnce(&mut Receivable)) {
        let Some(item) = self.items.get_mut(&id) else { return };
        let (amounts, rows) = ((item.units(), item.open_units()), item.subs.len());
        change(item);
        self.indexes.note(id.document, item);
        self.rows += item.subs.len() - rows;
        if amounts != (item.units(), item.open_units()) {
            self.earlier_amounts.entry(id).or_default().push(amounts);
        }
    }

    pub(crate) fn in_days(&self, days: i32) -> Date {
        self.today.saturating_add(days.days())
    }
}
