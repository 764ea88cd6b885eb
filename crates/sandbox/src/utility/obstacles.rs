//! The random events that speak against dunning, or stop doing so. Only a realistic utility has them.

use super::business::{Event, payment_of};
use super::locks::{Lock, Locked, Process};
use super::records::{AccountId, ItemId, Reason, Receivable, Statistical, Terms};
use super::{Posting, Utility};

/// A run that reads all locks and a delta of the rest finds these.
pub(super) const VISIBLE: &[Event] = &[
    ("lock_set", 4, |u| any_lock(u).and_then(|lock| u.set_lock(lock).ok())),
    ("lock_until", 3, |u| {
        let lock = any_lock(u)?.valid(u.today, u.any_day(0..8));
        u.set_lock(lock).ok()
    }),
    ("lock_dated_ahead", 3, |u| {
        let lock = any_lock(u)?.valid(u.any_day(1..4), u.any_day(4..30));
        u.set_lock(lock).ok()
    }),
    ("lock_lifted", 5, |u| {
        let position = u.rng.usize(..u.locks().count().max(1));
        let lock = u.locks().nth(position)?;
        u.lift_lock(lock).ok()
    }),
    ("payment_method_changed", 3, |u| {
        let account = own_account(u)?;
        u.change_account(account, |terms| terms.direct_debit ^= true).ok()
    }),
    ("guardian_changed", 1, |u| {
        let (account, guardian) = (own_account(u)?, u.any_partner()?);
        u.change_account(account, |terms| {
            terms.dunning_recipient = terms.dunning_recipient.xor(Some(guardian))
        })
        .ok()
    }),
    ("death", 1, |u| {
        let (partner, day) = (u.any_partner()?, u.any_day(-20..1));
        u.change_partner(partner, |partner| partner.died = Some(day)).ok()
    }),
    ("payment_on_account", 3, |u| {
        let units = -u.any_units();
        u.any_posting(&Posting { text: "Akontozahlung", ..Posting::default() }, &[units])
    }),
    ("account_maintenance", 4, offset_credit),
    ("deposit", 1, |u| statistical(u, "Kaution", Statistical::Deposit, 15_000)),
    ("interest", 1, |u| statistical(u, "Verzugszinsen", Statistical::Interest, 420)),
];

/// No delta on dates sees these.
pub(super) const INVISIBLE: &[Event] = &[
    ("debit_returned_with_lock", 4, |u| {
        let id = u.any_item(|item| item.carries_debt() && payment_of(item).is_some())?;
        let account = u.items[&id].account;
        u.return_debit(id, payment_of(&u.items[&id])?).ok()?;
        let on = if u.rng.bool() { Locked::from(id) } else { Locked::from(account) };
        let lock = Lock::payments(on).valid(u.today, u.any_day(2..60));
        u.set_lock(lock).ok()
    }),
    ("promise_to_pay", 2, |u| u.any_debts().and_then(|items| u.promise_to_pay(&items).ok()).map(drop)),
    ("promise_ended", 2, |u| {
        let id = u.any_item(|item| item.promise().is_some())?;
        u.end_promise(u.items[&id].promise()?).ok()
    }),
    ("handover", 2, |u| any_terms(u, |terms| terms.collection_agency ^= true)),
    ("collection_case", 1, |u| any_terms(u, |terms| terms.collection_case ^= true)),
    ("review", 1, |u| any_terms(u, |terms| terms.under_review ^= true)),
    ("item_payment_method", 1, |u| any_terms(u, |terms| terms.direct_debit ^= true)),
    ("clearing_restriction", 2, |u| {
        let code = u.rng.choice(['2', '3', '6', '7', '8', 'C', 'P', 'R']);
        any_terms(u, |terms| terms.clearing_restriction = terms.clearing_restriction.xor(code))
    }),
    ("short_deferral", 2, |u| {
        let until = u.any_day(0..4);
        any_terms(u, |terms| terms.deferred_until = Some(until))
    }),
];

fn any_lock(utility: &mut Utility) -> Option<Lock> {
    let account = utility.any_account()?;
    let on = match utility.rng.u8(..10) {
        0..4 => Locked::Account(account),
        4 => Locked::Contract(account),
        5 => Locked::Partner(account.partner),
        6 => any_installment(utility).map_or(Locked::Account(account), Locked::from),
        _ => {
            let id = utility.any_item(Receivable::is_open)?;
            Locked::Item(id, utility.rng.u16(..utility.items[&id].subs.len() as u16))
        }
    };
    let process = match utility.rng.u8(..10) {
        0 => Process::Interest,
        1..4 => Process::Payments,
        _ => Process::Dunning,
    };
    Some(Lock { process, reason: utility.rng.char('A'..='C'), ..Lock::dunning(on) })
}

fn any_installment(utility: &mut Utility) -> Option<ItemId> {
    let plan = utility.any_active_plan()?;
    utility.document(plan).find(|(_, item)| item.is_open()).map(|(id, _)| *id)
}

/// A delta under a company code filter would miss a change to an account outside the filter.
fn own_account(utility: &mut Utility) -> Option<AccountId> {
    utility.any_account().filter(|id| !utility.accounts[id].used_by_other_codes)
}

fn any_terms(utility: &mut Utility, change: impl Fn(&mut Terms)) -> Option<()> {
    let id = utility.any_item(Receivable::is_open)?;
    utility.change_terms(id, change).ok()
}

fn statistical(utility: &mut Utility, text: &str, statistical: Statistical, units: i64) -> Option<()> {
    utility.any_posting(&Posting { text, statistical, ..Posting::default() }, &[units])
}

/// Uses up a credit on a debt of its account that is at least as large.
fn offset_credit(utility: &mut Utility) -> Option<()> {
    let credit_id = utility.any_item(|item| item.open_units() < 0)?;
    let credit = &utility.items[&credit_id];
    let units = -credit.open_units();
    let (&debt, _) = utility.items_of(credit.account.account).find(|(_, item)| {
        (item.statistical, item.currency) == (Statistical::No, credit.currency)
            && item.open_units() >= units
            && item.open_subs().all(|sub| sub.substitute.is_none())
    })?;
    let clearing = utility.next_clearing(Reason::Other);
    utility.clear_whole(credit_id, clearing);
    utility.clear_units(debt, units, clearing);
    Some(())
}
