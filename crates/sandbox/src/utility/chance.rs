//! Whom and what a random event happens to.

use std::ops::Range;

use jiff::civil::Date;

use super::records::{AccountId, ItemId, Reason, Receivable, Statistical};
use super::{Currency, Posting, Utility, names, supply};

const SEARCH_ATTEMPTS: usize = 16;

impl Utility {
    /// Most get a contract account; the others are the staff and suppliers that SAP also knows.
    pub(super) fn add_customer(&mut self, moved_in: Date) {
        let partner = self.add_random_partner();
        let company_code = self.any_company_code();
        let founded = self.accounts.len() >= self.company_codes.len();
        let account = match self.rng.u8(..20) {
            0..3 if founded => return,
            // A second holder of an account, such as a spouse.
            3 if founded && let Some(shared) = self.any_account() => {
                let company_code = self.accounts[&shared].company_code.clone();
                self.open_account(AccountId { partner, ..shared }, &company_code)
            }
            _ => {
                let account = self.account_numbers.draw();
                self.open_account(AccountId { account, partner }, &company_code)
            }
        };
        let currency = match self.rng.u8(..25) {
            0 => Currency::Jpy,
            1 => Currency::Kwd,
            _ => Currency::Eur,
        };
        self.accounts.entry(account).and_modify(|account| account.currency = currency);
        supply::sign_up(self, account, moved_in);
    }

    /// The first accounts go one to each, so that even a small utility uses them all.
    pub(super) fn any_company_code(&mut self) -> String {
        if let Some(unused) = self.company_codes.get(self.accounts.len()) {
            return unused.clone();
        }
        let among = if self.rng.bool() { 1 } else { self.company_codes.len() as u32 };
        self.company_codes[self.rng.u32(..among) as usize].clone()
    }

    pub(super) fn any_units(&mut self) -> i64 {
        if self.rng.bool() { self.rng.i64(20..400) * 100 } else { self.rng.i64(500..150_000) }
    }

    pub(super) fn any_day(&mut self, from_today: Range<i32>) -> Date {
        let days = self.rng.i32(from_today);
        self.in_days(days)
    }

    pub(super) fn any_partner(&mut self) -> Option<u64> {
        self.partner_numbers.pick(&mut self.rng, u64::MAX)
    }

    pub(super) fn any_account(&mut self) -> Option<AccountId> {
        let account = self.account_numbers.pick(&mut self.rng, u64::MAX)?;
        let mut holders =
            self.accounts.range(AccountId { account, partner: 0 }..=AccountId { account, partner: u64::MAX });
        if self.rng.bool() { holders.next() } else { holders.next_back() }.map(|(id, _)| *id)
    }

    pub(super) fn any_posting(&mut self, posting: &Posting<'_>, units: &[i64]) -> Option<()> {
        let account = self.any_account()?;
        self.post_units(account, posting, units).ok().map(drop)
    }

    pub(super) fn any_invoice(&mut self, posting: Posting<'_>) -> Option<()> {
        let items = if self.rng.u8(..4) == 0 { self.rng.u8(2..=4) } else { 1 };
        let units: Vec<i64> = (0..items).map(|_| self.any_units()).collect();
        let text = names::item_text(&mut self.rng);
        self.any_posting(&Posting { text, ..posting }, &units)
    }

    /// Half of the search is among the latest documents, where most of a day's business is.
    pub(super) fn any_item(&mut self, fits: impl Fn(&Receivable) -> bool) -> Option<ItemId> {
        (0..SEARCH_ATTEMPTS).find_map(|_| {
            let latest = if self.rng.bool() { self.events_per_day as u64 * 10 } else { u64::MAX };
            let document = self.document_numbers.pick(&mut self.rng, latest)?;
            self.document(document).find(|(_, item)| fits(item)).map(|(id, _)| *id)
        })
    }

    /// Two reasons on one day would leave open which clearing is the latest.
    pub(super) fn clearable(&mut self, reason: Reason) -> Option<ItemId> {
        let today = self.today;
        self.any_item(|item| {
            item.is_open()
                && item.plan().is_none()
                && item.clearings().all(|clearing| clearing.date < today || clearing.reason == reason)
        })
    }

    pub(super) fn any_clearing(&mut self, reason: Reason) -> Option<()> {
        let id = self.clearable(reason)?;
        self.clear(id, reason).ok().map(drop)
    }

    /// The open items of one document, none of which was cleared in part other than by payment.
    pub(super) fn any_debts(&mut self) -> Option<Vec<ItemId>> {
        let fits = |item: &Receivable| {
            item.open_units() > 1_000
                && item.statistical == Statistical::No
                && item.subs.iter().all(|sub| sub.substitute.is_none())
                && item.clearings().all(|clearing| clearing.reason == Reason::Payment)
        };
        let document = self.any_item(fits)?.document;
        Some(self.document(document).filter(|(_, item)| fits(item)).map(|(id, _)| *id).collect())
    }

    pub(super) fn any_active_plan(&mut self) -> Option<u64> {
        (0..SEARCH_ATTEMPTS).find_map(|_| {
            let plan = self.substitute_numbers.pick(&mut self.rng, u64::MAX)?;
            (self.is_active(plan) && self.document(plan).any(|(_, item)| item.is_open())).then_some(plan)
        })
    }

    /// A reopened document may still count as cleared at the Loader, and would then rightly stay there.
    pub(super) fn any_removable(&mut self, fits: impl Fn(&Receivable) -> bool) -> Option<u64> {
        let document = self.any_item(fits)?.document;
        let linked =
            self.document(document).flat_map(|(_, item)| &item.subs).any(|sub| sub.substitute.is_some());
        (!linked && !self.indexes.reopened.contains(&document)).then_some(document)
    }
}
