//! A day of random business.
//!
//! It keeps clear of the few constellations in which the rules allow more than one outcome at the
//! Loader, so that any difference from the expected rows is a fault.

use std::collections::BTreeMap;

use super::records::{Reason, Receivable, Statistical};
use super::{Posting, Utility, names, obstacles, supply};

pub(super) const FEWEST_EVENTS_PER_DAY: usize = 20;
/// Long enough for a collector to have seen the clearing.
const DAYS_BEFORE_ARCHIVING: i32 = 30;

/// Which kinds of change a day holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Changes {
    /// Only those that a delta on SAP's date fields finds.
    Visible,
    /// Also those that only a reconciliation finds.
    All,
}

/// How often each kind of event took place, by name.
pub type Activity = BTreeMap<&'static str, u64>;

/// A name, a weight, and the event, which gives `None` when it found nothing to happen to.
pub(super) type Event = (&'static str, u32, fn(&mut Utility) -> Option<()>);

/// A delta on SAP's date fields finds these.
const VISIBLE: &[Event] = &[
    ("invoice", 30, |u| u.any_invoice(Posting::default())),
    ("other_company_code_invoice", 2, |u| {
        let company_code = u.any_company_code();
        u.any_invoice(Posting { company_code: Some(&company_code), ..Posting::default() })
    }),
    ("credit", 2, |u| {
        let units = -u.any_units();
        u.any_posting(&Posting { text: "Gutschrift", ..Posting::default() }, &[units])
    }),
    ("fee", 3, |u| {
        u.any_posting(
            &Posting { text: "Mahngebühr", statistical: Statistical::Fee, ..Posting::default() },
            &[250],
        )
    }),
    ("payment", 22, |u| u.any_clearing(Reason::Payment)),
    ("partial_payment", 8, |u| {
        let id = u.clearable(Reason::Payment)?;
        let open = u.items[&id].open_units();
        let units = u.rng.i64(1..open.max(2));
        u.pay_units(id, units).ok().map(drop)
    }),
    ("reversal", 2, |u| u.any_clearing(Reason::Reversal)),
    ("write_off", 1, |u| u.any_clearing(Reason::WriteOff)),
    ("mass_write_off", 1, |u| u.any_clearing(Reason::MassWriteOff)),
    ("other_clearing", 2, |u| u.any_clearing(Reason::Other)),
    ("plan_issued", 2, |u| {
        let (originals, installments) = (u.any_debts()?, u.rng.u16(2..=6));
        u.issue_plan(&originals, installments).ok().map(drop)
    }),
    ("installment_paid", 5, |u| {
        let (plan, in_part) = (u.any_active_plan()?, u.rng.u8(..4) == 0);
        u.pay_installment(plan, in_part.then_some("1")).ok().map(drop)
    }),
    ("plan_deactivated", 1, |u| u.any_active_plan().and_then(|plan| u.deactivate_plan(plan).ok())),
    ("new_partner", 2, |u| {
        u.add_customer(u.today);
        Some(())
    }),
    ("new_account", 1, |u| {
        let (partner, company_code) = (u.any_partner()?, u.any_company_code());
        u.add_account(partner, &company_code).ok().map(drop)
    }),
    ("partner_changed", 2, |u| {
        let (partner, name, blocked) = (u.any_partner()?, names::name(&mut u.rng), u.rng.u8(..4) == 0);
        u.change_partner(partner, |partner| (partner.name, partner.blocked) = (name, blocked)).ok()
    }),
    // A delta under a company code filter would miss a change to an account outside the filter.
    ("account_changed", 1, |u| {
        let (id, name) = (
            u.any_account().filter(|id| !u.accounts[id].used_by_other_codes)?,
            names::account_name(&mut u.rng),
        );
        u.rename_account(id, name).ok()
    }),
];

/// No delta sees these.
const INVISIBLE: &[Event] = &[
    ("collective_bill", 1, |u| {
        u.any_debts().and_then(|items| u.issue_collective_bill(&items).ok()).map(drop)
    }),
    ("returned_debit", 3, |u| {
        let id = u.any_item(|item| item.carries_debt() && payment_of(item).is_some())?;
        u.return_debit(id, payment_of(&u.items[&id])?).ok()
    }),
    ("due_date_changed", 2, |u| {
        let (id, due_date) = (u.any_item(Receivable::is_open)?, u.any_day(5..60));
        u.change_terms(id, |terms| terms.due_date = due_date).ok()
    }),
    ("deferral", 1, |u| {
        let (id, until) = (u.any_item(Receivable::is_open)?, u.any_day(5..60));
        u.change_terms(id, |terms| terms.deferred_until = Some(until)).ok()
    }),
    ("dunning_block_changed", 2, |u| {
        let id = u.any_item(Receivable::is_open)?;
        u.change_terms(id, |terms| terms.excluded ^= true).ok()
    }),
    ("address_changed", 2, |u| u.any_partner().and_then(|partner| u.move_house(partner, u.today).ok())),
];

/// No delta sees these either, and the seeded history has none.
const NOT_IN_HISTORY: &[Event] = &[
    // In the history, this would take effect later, by itself.
    ("address_changed_ahead", 1, |u| {
        let (partner, on) = (u.any_partner()?, u.any_day(2..10));
        u.move_house(partner, on).ok()
    }),
    ("backdated_posting", 2, |u| {
        let posting_date = Some(u.any_day(-45..-10));
        u.any_invoice(Posting { posting_date, ..Posting::default() })
    }),
    ("archived", 2, |u| {
        let cutoff = u.in_days(-DAYS_BEFORE_ARCHIVING);
        let is_old =
            |item: &Receivable| !item.is_open() && item.clearings().all(|clearing| clearing.date < cutoff);
        let document = u.any_removable(is_old)?;
        let all_old = u.document(document).all(|(_, item)| is_old(item));
        all_old.then(|| u.archive(document).ok())?
    }),
    ("vanished", 1, |u| {
        let document = u.any_removable(|item| item.clearings().next().is_none())?;
        u.vanish(document).ok()
    }),
    ("vanished_with_payments", 1, |u| {
        let document = u.any_removable(|item| item.is_open() && payment_of(item).is_some())?;
        u.vanish(document).ok()
    }),
];

pub(super) fn payment_of(item: &Receivable) -> Option<u64> {
    item.clearings().find(|clearing| clearing.reason == Reason::Payment).map(|clearing| clearing.document)
}

impl Utility {
    /// Goes to the next day and does its business.
    pub fn advance(&mut self, changes: Changes) -> Activity {
        self.today = self.in_days(1);
        self.work(self.events_per_day, changes)
    }

    /// How many events a day of business tries: about one for each 120 items, and at least 20.
    pub(crate) fn events_per_day(&self) -> usize {
        self.events_per_day
    }

    /// Does what a realistic utility's calendar holds, and tries that many random events today. One that
    /// finds nothing to happen to is left out.
    pub fn work(&mut self, events: usize, changes: Changes) -> Activity {
        let choice = match changes {
            Changes::Visible => self.choice(&[], &[obstacles::VISIBLE]),
            Changes::All => {
                self.choice(&[INVISIBLE, NOT_IN_HISTORY], &[obstacles::VISIBLE, obstacles::INVISIBLE])
            }
        };
        let mut activity = Activity::new();
        supply::do_routine(self, &mut activity);
        for name in (0..events).filter_map(|_| self.any_event(&choice)) {
            *activity.entry(name).or_default() += 1;
        }
        activity
    }

    /// The events that a seeded history is made of.
    pub(super) fn past_events(&self) -> Vec<Event> {
        self.choice(&[INVISIBLE], &[obstacles::VISIBLE, obstacles::INVISIBLE])
    }

    /// The everyday events, the `others`, and the `realistic` ones if this utility has them.
    fn choice(&self, others: &[&[Event]], realistic: &[&[Event]]) -> Vec<Event> {
        let factor = self.supply.as_ref().map_or(1, |supply| supply.everyday_factor);
        let everyday = VISIBLE.iter().map(|&(name, weight, event)| (name, weight * factor, event));
        let realistic = if self.supply.is_some() { realistic } else { &[] };
        everyday.chain(others.concat()).chain(realistic.concat()).collect()
    }

    pub(super) fn any_event(&mut self, choice: &[Event]) -> Option<&'static str> {
        let mut lot = self.rng.u32(..choice.iter().map(|(_, weight, _)| weight).sum::<u32>());
        for (name, weight, event) in choice {
            if lot < *weight {
                return event(self).map(|()| *name);
            }
            lot -= weight;
        }
        None
    }
}
