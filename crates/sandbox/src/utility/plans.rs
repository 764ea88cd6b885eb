//! Installment plans, collective bills and promises to pay: documents that stand in for other items.

use compact_str::CompactString;
use jiff::ToSpan;

use super::posting::{MOST_REPETITIONS, open_sub};
use super::records::{Clearing, ItemId, Plan, Reason, Receivable, Statistical, Substitute};
use super::{Refused, Utility};

impl Utility {
    /// Spreads what is open on the items over monthly installments, and returns the plan's number.
    pub fn issue_plan(&mut self, originals: &[ItemId], installments: u16) -> Result<u64, Refused> {
        let (model, total) = self.stand_in(originals, Statistical::Installment)?;
        let count = i64::from(installments);
        if !(1..=MOST_REPETITIONS).contains(&installments) || total < count {
            return Err(Refused(format!("a plan has 1 to {MOST_REPETITIONS} installments, each above 0")));
        }
        let (document, start) = (self.substitute_numbers.draw(), self.in_days(7));
        for repetition in 1..=installments {
            let units = total / count + if repetition == installments { total % count } else { 0 };
            let due_date = start.saturating_add(i32::from(repetition - 1).months());
            let installment = Receivable { subs: vec![open_sub(units, "Rate", due_date)], ..model.clone() };
            self.insert(ItemId { document, repetition, item: 1 }, installment);
        }
        let Receivable { company_code, account, currency, .. } = model;
        let plan = Plan {
            company_code,
            account,
            currency,
            issued: self.today,
            start,
            installments,
            deactivated: None,
        };
        self.plans.insert(document, plan);
        self.originals.insert(document, originals.to_vec());
        self.link(originals, Some(Substitute::Plan(document)));
        Ok(document)
    }

    /// Pays the next open installment, or `amount` of it, and as much of the original items.
    /// Returns the clearing document.
    pub fn pay_installment(&mut self, plan: u64, amount: Option<&str>) -> Result<u64, Refused> {
        let next = self.document(plan).find(|(_, item)| item.is_open()).filter(|_| self.is_active(plan));
        let (&id, next) =
            next.ok_or_else(|| Refused(format!("{plan} is no active plan with an open installment")))?;
        let mut units = amount.map_or(Ok(next.open_units()), |amount| next.currency.units(amount))?;
        let document = self.pay_units(id, units)?;
        let clearing = Clearing { document, date: self.today, reason: Reason::Payment };
        for original in self.originals_of(plan) {
            units = self.clear_units(original, units, clearing);
        }
        Ok(document)
    }

    /// Cancels the open installments. The original items lose their link and show no new date.
    pub fn deactivate_plan(&mut self, plan: u64) -> Result<(), Refused> {
        let header = self.plans.get_mut(&plan).filter(|plan| plan.deactivated.is_none());
        header.ok_or_else(|| Refused(format!("{plan} is no active plan")))?.deactivated = Some(self.today);
        let clearing = self.next_clearing(Reason::Other);
        for id in self.document(plan).map(|(id, _)| *id).collect::<Vec<_>>() {
            self.clear_whole(id, clearing);
        }
        self.link(&self.originals_of(plan), None);
        Ok(())
    }

    /// Bundles the items in one statistical item, and returns that.
    pub fn issue_collective_bill(&mut self, originals: &[ItemId]) -> Result<ItemId, Refused> {
        let (model, total) = self.stand_in(originals, Statistical::CollectiveBill)?;
        let id = ItemId { document: self.substitute_numbers.draw(), repetition: 0, item: 1 };
        self.insert(
            id,
            Receivable { subs: vec![open_sub(total, "Sammelrechnung", self.in_days(14))], ..model },
        );
        self.originals.insert(id.document, originals.to_vec());
        self.link(originals, Some(Substitute::CollectiveBill(id.document)));
        Ok(id)
    }

    /// Puts the items under a promise to pay, and returns its number. No delta sees it.
    pub fn promise_to_pay(&mut self, items: &[ItemId]) -> Result<u64, Refused> {
        self.stand_in(items, Statistical::No)?;
        let promise = self.substitute_numbers.draw();
        self.originals.insert(promise, items.to_vec());
        self.link(items, Some(Substitute::Promise(promise)));
        Ok(promise)
    }

    /// Frees the items of a promise that was broken or withdrawn. No delta sees it.
    pub fn end_promise(&mut self, promise: u64) -> Result<(), Refused> {
        let mut items = self.originals_of(promise);
        items.retain(|id| self.items.get(id).is_some_and(|item| item.promise() == Some(promise)));
        if items.is_empty() {
            return Err(Refused(format!("no open item is under the promise {promise}")));
        }
        self.link(&items, None);
        Ok(())
    }

    pub(super) fn is_active(&self, plan: u64) -> bool {
        self.plans.get(&plan).is_some_and(|plan| plan.deactivated.is_none())
    }

    pub(super) fn originals_of(&self, substitute: u64) -> Vec<ItemId> {
        self.originals.get(&substitute).cloned().unwrap_or_default()
    }

    /// The item that would stand in for the originals, still without sub-items, and their open sum.
    fn stand_in(&self, originals: &[ItemId], statistical: Statistical) -> Result<(Receivable, i64), Refused> {
        let first =
            self.item(*originals.first().ok_or_else(|| Refused("name at least one item".to_owned()))?)?;
        let mut total = 0;
        for (position, &id) in originals.iter().enumerate() {
            let item = self.open_item(id)?;
            let alike = (item.account, item.currency, &item.company_code)
                == (first.account, first.currency, &first.company_code);
            let free =
                item.open_subs().all(|sub| sub.substitute.is_none()) && !originals[..position].contains(&id);
            if !(alike && free && item.carries_debt() && item.open_units() > 0) {
                return Err(Refused(format!(
                    "item {id} does not fit: name debts of one account, company code and currency, \
                     each once, that are in no plan, promise or collective bill"
                )));
            }
            total += item.open_units();
        }
        let model = Receivable {
            reference: CompactString::default(),
            posting_date: self.today,
            statistical,
            unmappable: false,
            subs: Vec::new(),
            ..first.clone()
        };
        Ok((model, total))
    }

    fn link(&mut self, originals: &[ItemId], substitute: Option<Substitute>) {
        for &id in originals {
            self.change_item(id, |item| {
                item.subs.iter_mut().filter(|sub| sub.is_open()).for_each(|sub| sub.substitute = substitute);
            });
        }
    }
}
