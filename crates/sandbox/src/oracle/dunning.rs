//! Whether SAP would dun an item, decided from the books and not from what the services show.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;

use crate::utility::records::{ItemId, Receivable, SubItem, Substitute};
use crate::utility::{Currency, Process, Utility};

/// The clearing restrictions under which an item is not payable yet.
const NOT_YET_PAYABLE: &str = "3678CP";

/// The codes of `dunning_block_reasons`, in their order.
pub type Reasons = BTreeSet<&'static str>;

/// The books on one day, as far as they concern some company codes.
pub struct Dunning<'a> {
    utility: &'a Utility,
    today: Date,
    /// What each account could offset in each currency, as a positive amount.
    credits: BTreeMap<(u64, Currency), i64>,
}

impl<'a> Dunning<'a> {
    /// Only credits of these company codes count. None means all.
    pub fn new(utility: &'a Utility, company_codes: &[&str], today: Date) -> Self {
        let mut credits = BTreeMap::new();
        let may_offset = |item: &&Receivable| {
            item.carries_debt() && (company_codes.is_empty() || company_codes.contains(&&*item.company_code))
        };
        for item in utility.items.values().filter(may_offset) {
            for sub in
                item.open_subs().filter(|sub| sub.units < 0 && sub.terms.clearing_restriction.is_none())
            {
                *credits.entry((item.account.account, item.currency)).or_default() -= sub.units;
            }
        }
        Self { utility, today, credits }
    }

    /// What speaks against dunning the item. Empty also when there is no such item.
    pub fn item(&self, id: ItemId) -> Reasons {
        self.utility.items.get(&id).map(|item| self.reasons(id, item)).unwrap_or_default()
    }

    /// What speaks against dunning any open installment of the plan.
    pub fn plan(&self, plan: u64) -> Reasons {
        let open = self.utility.document(plan).filter(|(_, item)| item.is_open());
        open.flat_map(|(id, item)| self.reasons(*id, item)).collect()
    }

    pub(super) fn reasons(&self, id: ItemId, item: &Receivable) -> Reasons {
        let mut reasons = Reasons::new();
        if item.leading().terms.excluded || item.open_subs().any(|sub| sub.terms.excluded) {
            reasons.insert("excluded");
        }
        if item.open_units() <= 0 {
            return reasons;
        }
        for (number, sub) in (0..).zip(&item.subs).filter(|(_, sub)| sub.is_open()) {
            let is_locked = |process| self.utility.locks.stop(process, id, number, item.account, self.today);
            let found = self.of_sub_item(item, sub, is_locked);
            reasons.extend(found.into_iter().filter_map(|(reason, holds)| holds.then_some(reason)));
        }
        reasons
    }

    fn of_sub_item(
        &self,
        item: &Receivable,
        sub: &SubItem,
        is_locked: impl Fn(Process) -> bool,
    ) -> [(&'static str, bool); 12] {
        let terms = &sub.terms;
        let account = &self.utility.accounts[&item.account].terms;
        let partner = &self.utility.partners[&item.account.partner];
        let credit = self.credits.get(&(item.account.account, item.currency)).copied().unwrap_or(0);
        [
            ("lock", is_locked(Process::Dunning)),
            ("deferred", terms.deferred_until.is_some_and(|until| until >= self.today)),
            ("installment_plan", matches!(sub.substitute, Some(Substitute::Plan(_)))),
            ("promise_to_pay", matches!(sub.substitute, Some(Substitute::Promise(_)))),
            ("collective_bill", matches!(sub.substitute, Some(Substitute::CollectiveBill(_)))),
            ("direct_debit", (terms.direct_debit || account.direct_debit) && !is_locked(Process::Payments)),
            ("in_collection", terms.collection_agency || terms.collection_case),
            ("under_review", terms.under_review),
            (
                "not_yet_payable",
                terms.clearing_restriction.is_some_and(|code| NOT_YET_PAYABLE.contains(code)),
            ),
            ("unapplied_credit", credit >= item.open_units()),
            ("other_recipient", account.dunning_recipient.is_some()),
            ("deceased", partner.died.is_some_and(|day| day <= self.today)),
        ]
    }
}
