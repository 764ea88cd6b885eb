//! What SAP stores. Numbers are kept bare; each service pads them its own way.

use std::fmt;

use compact_str::CompactString;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::money::Currency;

/// A contract account with one of its partners. Displays as the Loader's id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AccountId {
    pub account: u64,
    pub partner: u64,
}

impl AccountId {
    /// From the Loader's id, such as `20000001-999996`.
    pub fn parse(id: &str) -> Option<Self> {
        let (account, partner) = id.split_once('-')?;
        Some(Self { account: account.parse().ok()?, partner: partner.parse().ok()? })
    }
}

impl fmt::Display for AccountId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}", self.account, self.partner)
    }
}

/// A receivable: all sub-items of one document, repetition and item. Displays as the Loader's id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ItemId {
    pub document: u64,
    pub repetition: u16,
    pub item: u16,
}

impl ItemId {
    pub(crate) fn first_of(document: u64) -> Self {
        Self { document, repetition: 0, item: 0 }
    }

    pub(crate) fn last_of(document: u64) -> Self {
        Self { document, repetition: u16::MAX, item: u16::MAX }
    }

    /// From the Loader's id, such as `4711001-0-1`.
    pub fn parse(id: &str) -> Option<Self> {
        let (document, rest) = id.split_once('-')?;
        let (repetition, item) = rest.split_once('-')?;
        Some(Self {
            document: document.parse().ok()?,
            repetition: repetition.parse().ok()?,
            item: item.parse().ok()?,
        })
    }
}

impl fmt::Display for ItemId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}-{}", self.document, self.repetition, self.item)
    }
}

/// Both days count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Validity {
    pub from: Date,
    pub until: Date,
}

impl Validity {
    pub fn since(from: Date) -> Self {
        Self { from, until: Date::MAX }
    }

    pub(crate) fn holds(self, day: Date) -> bool {
        (self.from..=self.until).contains(&day)
    }
}

impl Default for Validity {
    fn default() -> Self {
        Self::since(Date::constant(1, 1, 1))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Partner {
    pub name: CompactString,
    pub language: CompactString,
    pub blocked: bool,
    pub died: Option<Date>,
    pub addresses: Vec<Address>,
    pub(crate) created: Date,
    pub(crate) changed: Option<Date>,
    pub(crate) accounts: Vec<u64>,
}

#[derive(Debug, Clone, Default)]
pub struct Address {
    pub id: u64,
    pub street: CompactString,
    pub house_number: CompactString,
    pub postal_code: CompactString,
    pub city: CompactString,
    pub country: CompactString,
    pub care_of: CompactString,
    pub po_box: CompactString,
    pub po_box_postal_code: CompactString,
    pub validity: Validity,
    pub emails: Vec<Email>,
    pub usages: Vec<Usage>,
}

#[derive(Debug, Clone)]
pub struct Email {
    pub address: CompactString,
    pub default: bool,
}

#[derive(Debug, Clone)]
pub struct Usage {
    pub kind: CompactString,
    pub validity: Validity,
}

pub(crate) const STANDARD_USAGE: &str = "XXDEFAULT";

/// What a clerk can change on a contract account.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AccountTerms {
    /// The account has a payment method for incoming payments.
    pub direct_debit: bool,
    /// The partner who gets the account's dunning letters, such as a guardian.
    pub dunning_recipient: Option<u64>,
}

#[derive(Debug, Clone)]
pub(crate) struct Account {
    pub terms: AccountTerms,
    pub name: CompactString,
    pub company_code: CompactString,
    pub currency: Currency,
    pub created: Date,
    pub changed: Option<Date>,
    /// Items of another company code name it.
    pub used_by_other_codes: bool,
}

/// Why a sub-item is no longer open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Payment,
    Reversal,
    WriteOff,
    MassWriteOff,
    /// An invoice has offset it.
    Invoicing,
    Other,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Clearing {
    pub document: u64,
    pub date: Date,
    pub reason: Reason,
}

/// What a statistical item requests. It is in no general ledger account until it is paid.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Statistical {
    #[default]
    No,
    Fee,
    Interest,
    Deposit,
    BudgetBilling,
    Installment,
    CollectiveBill,
}

/// The document that stands in for an item.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Substitute {
    Plan(u64),
    CollectiveBill(u64),
    Promise(u64),
}

/// What a clerk can change on an open sub-item without leaving a date behind.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Terms {
    #[serde(skip)]
    pub text: CompactString,
    pub due_date: Date,
    pub deferred_until: Option<Date>,
    /// Excluded from dunning.
    pub excluded: bool,
    /// The item has a payment method of its own.
    pub direct_debit: bool,
    /// Handed over to a collection agency.
    pub collection_agency: bool,
    /// Part of a collection case.
    pub collection_case: bool,
    /// A workflow has yet to approve it.
    pub under_review: bool,
    /// SAP's code: a digit or a capital letter.
    pub clearing_restriction: Option<char>,
}

/// The text of a code of one character, if that is a digit or a capital letter.
pub(crate) fn code_text(code: char) -> Option<&'static str> {
    const CODES: &str = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    CODES.find(code).map(|position| &CODES[position..=position])
}

#[derive(Debug, Clone)]
pub(crate) struct SubItem {
    pub units: i64,
    pub terms: Terms,
    pub clearing: Option<Clearing>,
    pub substitute: Option<Substitute>,
    /// A clearing of it was reset, and it has not been cleared since.
    pub reset: bool,
}

impl SubItem {
    pub fn is_open(&self) -> bool {
        self.clearing.is_none()
    }

    pub fn clear(&mut self, clearing: Clearing) {
        self.clearing = Some(clearing);
        self.reset = false;
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Receivable {
    pub company_code: CompactString,
    pub account: AccountId,
    pub reference: CompactString,
    pub posting_date: Date,
    pub currency: Currency,
    pub statistical: Statistical,
    /// A follow-on posting names the document of the statistical request that was paid.
    pub origin: Option<u64>,
    /// It stands for all repetitions of its document, and is no part of the books.
    pub template: bool,
    /// Sub-item 0 is served without a currency.
    pub unmappable: bool,
    /// The position is the sub-item's number. Never empty.
    pub subs: Vec<SubItem>,
}

impl Receivable {
    pub fn open_subs(&self) -> impl Iterator<Item = &SubItem> {
        self.subs.iter().filter(|sub| sub.is_open())
    }

    pub fn is_open(&self) -> bool {
        self.open_subs().next().is_some()
    }

    pub fn units(&self) -> i64 {
        self.subs.iter().map(|sub| sub.units).sum()
    }

    pub fn open_units(&self) -> i64 {
        self.open_subs().map(|sub| sub.units).sum()
    }

    /// Installments, collective bills and follow-on postings only mirror money that other items carry.
    pub fn carries_debt(&self) -> bool {
        self.origin.is_none()
            && !matches!(self.statistical, Statistical::Installment | Statistical::CollectiveBill)
    }

    /// The sub-item whose terms speak for the whole.
    pub fn leading(&self) -> &SubItem {
        self.open_subs().next().unwrap_or(&self.subs[0])
    }

    pub fn plan(&self) -> Option<u64> {
        self.open_subs().find_map(|sub| match sub.substitute {
            Some(Substitute::Plan(plan)) => Some(plan),
            _ => None,
        })
    }

    pub fn promise(&self) -> Option<u64> {
        self.open_subs().find_map(|sub| match sub.substitute {
            Some(Substitute::Promise(promise)) => Some(promise),
            _ => None,
        })
    }

    /// Main transaction and sub-transaction. Each customer has codes of their own.
    pub fn transactions(&self) -> (&'static str, &'static str) {
        match self.statistical {
            Statistical::No if self.origin.is_some() => ("0050", "0010"),
            Statistical::No if self.subs[0].units < 0 => ("0100", "0010"),
            Statistical::No => ("0100", "0020"),
            Statistical::Fee => ("0010", "0020"),
            Statistical::Interest => ("0040", "0020"),
            Statistical::Deposit => ("0020", "0020"),
            Statistical::BudgetBilling => ("0050", "0120"),
            Statistical::Installment => ("0080", "0010"),
            Statistical::CollectiveBill => ("0090", "0010"),
        }
    }

    pub fn clearings(&self) -> impl Iterator<Item = Clearing> {
        self.subs.iter().filter_map(|sub| sub.clearing)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Plan {
    pub company_code: CompactString,
    pub account: AccountId,
    pub currency: Currency,
    pub issued: Date,
    pub start: Date,
    pub installments: u16,
    pub deactivated: Option<Date>,
}
