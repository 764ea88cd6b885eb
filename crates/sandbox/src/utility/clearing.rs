//! Payments, the other clearings, and taking one back.

use super::posting::open_sub;
use super::records::{Clearing, ItemId, Reason, Receivable, Statistical, SubItem, Substitute};
use super::{Refused, Utility};

const MOST_SUB_ITEMS: usize = 1_000;

fn follow_on_of(payment: u64) -> ItemId {
    ItemId { document: payment, repetition: 0, item: 1 }
}

impl Utility {
    /// Pays part or all of what is open, and returns the clearing document.
    pub fn pay(&mut self, id: ItemId, amount: &str) -> Result<u64, Refused> {
        let units = self.item(id)?.currency.units(amount)?;
        self.pay_units(id, units)
    }

    pub(super) fn pay_units(&mut self, id: ItemId, units: i64) -> Result<u64, Refused> {
        let item = self.open_item(id)?;
        if !(1..=item.open_units()).contains(&units) {
            let open = item.currency.decimal(item.open_units());
            return Err(Refused(format!("item {id} has {open} open; pay more than 0 and at most that")));
        }
        if item.subs.len() >= MOST_SUB_ITEMS {
            return Err(Refused(format!("item {id} has no sub-item number left; clear it whole")));
        }
        let clearing = self.next_clearing(Reason::Payment);
        self.clear_units(id, units, clearing);
        self.post_follow_on(id, units, clearing);
        Ok(clearing.document)
    }

    /// Clears all that is open, and returns the clearing document.
    pub fn clear(&mut self, id: ItemId, reason: Reason) -> Result<u64, Refused> {
        let units = self.open_item(id)?.open_units();
        let clearing = self.next_clearing(reason);
        self.clear_whole(id, clearing);
        if reason == Reason::Payment {
            self.post_follow_on(id, units, clearing);
        }
        Ok(clearing.document)
    }

    /// The payment of a statistical request has a real item of its own: an open down payment for budget
    /// billing and deposits, and for a fee or interest the charge itself, cleared at once. Only a realistic
    /// utility posts it for fees.
    fn post_follow_on(&mut self, request: ItemId, units: i64, payment: Clearing) {
        let item = &self.items[&request];
        let sub = match item.statistical {
            Statistical::BudgetBilling | Statistical::Deposit => open_sub(-units, "Anzahlung", self.today),
            Statistical::Fee if self.supply.is_none() => return,
            Statistical::Fee | Statistical::Interest => {
                SubItem { clearing: Some(payment), ..open_sub(units, &item.leading().terms.text, self.today) }
            }
            Statistical::No | Statistical::Installment | Statistical::CollectiveBill => return,
        };
        let follow_on = Receivable {
            posting_date: self.today,
            statistical: Statistical::No,
            origin: Some(request.document),
            unmappable: false,
            subs: vec![sub],
            ..item.clone()
        };
        self.insert(follow_on_of(payment.document), follow_on);
    }

    /// Resets a clearing of this item, as a returned debit does: its sub-items are open again and
    /// show no date. For a payment on a plan, the installment and the other originals reopen too.
    pub fn return_debit(&mut self, id: ItemId, clearing_document: u64) -> Result<(), Refused> {
        let is_reset =
            |sub: &SubItem| sub.clearing.is_some_and(|clearing| clearing.document == clearing_document);
        let item = self.item(id)?;
        let Some(sub) = item.subs.iter().find(|sub| is_reset(sub)) else {
            return Err(Refused(format!("document {clearing_document} does not clear item {id}")));
        };
        let plan = match sub.substitute {
            Some(Substitute::Plan(plan)) => Some(plan),
            _ => (item.statistical == Statistical::Installment).then_some(id.document),
        };
        let active = plan.filter(|plan| self.is_active(*plan));
        let mut ids = plan.map_or_else(|| vec![id], |plan| self.originals_of(plan));
        ids.extend(active.iter().flat_map(|plan| self.document(*plan)).map(|(id, _)| *id));
        for id in ids {
            self.indexes.reopened.insert(id.document);
            self.change_item(id, |item| {
                for sub in item.subs.iter_mut().filter(|sub| is_reset(sub)) {
                    sub.clearing = None;
                    sub.reset = true;
                    if plan != active {
                        sub.substitute = None;
                    }
                }
            });
        }
        let follow_on = follow_on_of(clearing_document);
        if self.items.contains_key(&follow_on) {
            let reversal = self.next_clearing(Reason::Reversal);
            self.change_item(follow_on, |item| item.subs[0].clear(reversal));
        }
        Ok(())
    }

    pub(super) fn next_clearing(&mut self, reason: Reason) -> Clearing {
        Clearing { document: self.clearing_numbers.draw(), date: self.today, reason }
    }

    pub(super) fn clear_whole(&mut self, id: ItemId, clearing: Clearing) {
        self.change_item(id, |item| {
            item.subs.iter_mut().filter(|sub| sub.is_open()).for_each(|sub| sub.clear(clearing));
        });
    }

    /// Clears up to `units` from the lowest open sub-item on, and returns what is left over. A sub-item
    /// that is paid in part keeps the rest under its own number, and the paid part becomes a new one.
    pub(super) fn clear_units(&mut self, id: ItemId, mut units: i64, clearing: Clearing) -> i64 {
        self.change_item(id, |item| {
            let mut paid_part = None;
            for sub in item.subs.iter_mut().filter(|sub| sub.is_open()) {
                if units == 0 {
                    break;
                }
                if sub.units <= units {
                    units -= sub.units;
                    sub.clear(clearing);
                } else {
                    sub.units -= units;
                    paid_part =
                        Some(SubItem { units, clearing: Some(clearing), reset: false, ..sub.clone() });
                    units = 0;
                }
            }
            item.subs.reserve_exact(usize::from(paid_part.is_some()));
            item.subs.extend(paid_part);
        });
        units
    }
}
