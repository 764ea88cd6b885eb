//! Documents come into the books, change their terms, and leave.

use compact_str::{CompactString, format_compact};
use jiff::ToSpan;
use jiff::civil::Date;

use super::records::{AccountId, ItemId, Receivable, Statistical, SubItem, Terms, code_text};
use super::supply::{self, Task};
use super::{Currency, Refused, Utility};

const DAYS_TO_PAY: i32 = 14;
const MOST_ITEMS: usize = 9_999;
pub(super) const MOST_REPETITIONS: u16 = 999;

/// A document to post. What is left out comes from the account and from today.
#[derive(Debug, Clone, Default)]
pub struct Posting<'a> {
    /// One item each. A credit is negative.
    pub amounts: &'a [&'a str],
    pub text: &'a str,
    pub company_code: Option<&'a str>,
    pub currency: Option<Currency>,
    pub posting_date: Option<Date>,
    /// Makes it a request, such as a fee or a deposit, which is owed like any other item.
    pub statistical: Statistical,
}

impl Utility {
    /// Posts a document of one item.
    pub fn invoice(&mut self, account: AccountId, amount: &str) -> Result<ItemId, Refused> {
        Ok(self.post(account, &Posting { amounts: &[amount], text: "Rechnung", ..Posting::default() })?[0])
    }

    pub fn post(&mut self, account: AccountId, posting: &Posting<'_>) -> Result<Vec<ItemId>, Refused> {
        let currency = posting.currency.unwrap_or(self.account_mut(account)?.currency);
        let units: Vec<i64> =
            posting.amounts.iter().map(|amount| currency.units(amount)).collect::<Result<_, _>>()?;
        self.post_units(account, posting, &units)
    }

    pub(super) fn post_units(
        &mut self,
        account: AccountId,
        posting: &Posting<'_>,
        units: &[i64],
    ) -> Result<Vec<ItemId>, Refused> {
        if !(1..=MOST_ITEMS).contains(&units.len()) {
            return Err(Refused(format!("a document has 1 to {MOST_ITEMS} items")));
        }
        let holder = self.account_mut(account)?;
        let company_code =
            posting.company_code.map_or_else(|| holder.company_code.clone(), CompactString::from);
        holder.used_by_other_codes |= company_code != holder.company_code;
        let currency = posting.currency.unwrap_or(holder.currency);
        let posting_date = posting.posting_date.unwrap_or(self.today);
        let document = self.document_numbers.draw();
        let mut ids = Vec::with_capacity(units.len());
        for (item, &units) in (1..).zip(units) {
            let id = ItemId { document, repetition: 0, item };
            let due_date = posting_date.saturating_add(DAYS_TO_PAY.days());
            let receivable = Receivable {
                company_code: company_code.clone(),
                account,
                reference: match posting.statistical {
                    Statistical::No => format_compact!("RE{document}"),
                    _ => CompactString::default(),
                },
                posting_date,
                currency,
                statistical: posting.statistical,
                origin: None,
                template: false,
                unmappable: false,
                subs: vec![open_sub(units, posting.text, due_date)],
            };
            self.insert(id, receivable);
            supply::schedule(self, due_date, Task::Collect(id));
            ids.push(id);
        }
        Ok(ids)
    }

    /// Posts one budget billing request for each month, the first due in 14 days, as repetitions of one item.
    pub fn post_budget_billing(
        &mut self,
        account: AccountId,
        amount: &str,
        months: u16,
    ) -> Result<Vec<ItemId>, Refused> {
        let units = self.account_mut(account)?.currency.units(amount)?;
        self.post_budget_units(account, units, months)
    }

    pub(super) fn post_budget_units(
        &mut self,
        account: AccountId,
        units: i64,
        months: u16,
    ) -> Result<Vec<ItemId>, Refused> {
        if !(1..=MOST_REPETITIONS).contains(&months) || units <= 0 {
            return Err(Refused(format!("budget billing has 1 to {MOST_REPETITIONS} months, each above 0")));
        }
        let first_due = self.in_days(DAYS_TO_PAY);
        let holder = self.account_mut(account)?;
        let model = Receivable {
            company_code: holder.company_code.clone(),
            account,
            reference: CompactString::default(),
            currency: holder.currency,
            posting_date: self.today,
            statistical: Statistical::BudgetBilling,
            origin: None,
            template: false,
            unmappable: false,
            subs: vec![open_sub(units, "Abschlag", first_due)],
        };
        let document = self.document_numbers.draw();
        let mut ids = Vec::new();
        for repetition in 1..=months {
            let id = ItemId { document, repetition, item: 1 };
            let due_date = first_due.saturating_add(i32::from(repetition - 1).months());
            self.insert(
                id,
                Receivable { subs: vec![open_sub(units, "Abschlag", due_date)], ..model.clone() },
            );
            supply::schedule(self, due_date, Task::Collect(id));
            ids.push(id);
        }
        Ok(ids)
    }

    pub(super) fn insert(&mut self, id: ItemId, item: Receivable) {
        if id.repetition == 1 {
            self.templates.insert(id.document, Receivable { template: true, ..item.clone() });
        }
        self.indexes.note(id.document, &item);
        self.rows += item.subs.len();
        self.items.insert(id, item);
    }

    /// Changes the terms of the open sub-items. No delta sees it.
    pub fn change_terms(&mut self, id: ItemId, change: impl Fn(&mut Terms)) -> Result<(), Refused> {
        let mut changed = self.open_item(id)?.leading().terms.clone();
        change(&mut changed);
        if changed.clearing_restriction.is_some_and(|code| code_text(code).is_none()) {
            return Err(Refused("a clearing restriction is a digit or a capital letter".to_owned()));
        }
        self.change_item(id, |item| {
            item.subs.iter_mut().filter(|sub| sub.is_open()).for_each(|sub| change(&mut sub.terms));
        });
        Ok(())
    }

    /// Serves sub-item 0 without its currency, or with it again.
    pub fn set_unmappable(&mut self, id: ItemId, unmappable: bool) -> Result<(), Refused> {
        self.item(id)?;
        self.change_item(id, |item| item.unmappable = unmappable);
        Ok(())
    }

    /// Takes a wholly cleared document out of the services.
    pub fn archive(&mut self, document: u64) -> Result<(), Refused> {
        if self.document(document).any(|(_, item)| item.is_open()) {
            return Err(Refused(format!("document {document} has open items; clear them, or let it vanish")));
        }
        self.vanish(document)
    }

    /// Takes any document out of the services, without a trace.
    pub fn vanish(&mut self, document: u64) -> Result<(), Refused> {
        let ids: Vec<ItemId> = self.document(document).map(|(id, _)| *id).collect();
        if ids.is_empty() {
            return Err(Refused(format!("there is no document {document}")));
        }
        for (id, item) in ids.iter().filter_map(|id| self.items.remove_entry(id)) {
            self.rows -= item.subs.len();
            self.removed.insert(id, item);
        }
        Ok(())
    }
}

pub(super) fn open_sub(units: i64, text: &str, due_date: Date) -> SubItem {
    let terms = Terms { text: text.into(), due_date, ..Terms::default() };
    SubItem { units, terms, clearing: None, substitute: None, reset: false }
}
