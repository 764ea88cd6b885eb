//! What the Loader ought to hold, worked out from the books alone.

mod diff;
mod dunning;
mod rows;

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::Serialize;
use serde_json::Value;

pub use diff::{Diff, Difference};
pub use dunning::{Dunning, Reasons};

use crate::utility::Utility;
use crate::utility::records::{AccountId, ItemId, Receivable};

/// The Loader's objects, parents first.
pub const OBJECTS: [&str; 5] =
    ["debtors", "contract_accounts", "open_items", "payments", "installment_plans"];

/// Rows by id.
pub type Rows = BTreeMap<String, Value>;

/// Serializes as `{object: {id: row}}`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Expected {
    #[serde(flatten)]
    pub rows: BTreeMap<&'static str, Rows>,
    /// Rows that the Loader may hold or lack: with this content, or with any where it is `None`.
    #[serde(skip)]
    tolerated: BTreeMap<(&'static str, String), Option<Value>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Presence {
    /// SAP's row cannot be mapped, so the Loader keeps whatever it had.
    Any,
    /// SAP archived it, which is no reason to delete it.
    Optional,
    Required,
}

impl Expected {
    fn add(&mut self, object: &'static str, row: Value, presence: Presence) {
        let id = row["id"].as_str().unwrap_or_default().to_owned();
        if presence == Presence::Required {
            self.rows.entry(object).or_default().insert(id, row);
        } else {
            self.tolerated.insert((object, id), (presence == Presence::Optional).then_some(row));
        }
    }

    fn add_receivable(&mut self, id: ItemId, item: &Receivable, dunning: &Dunning<'_>, presence: Presence) {
        self.add("open_items", rows::open_item(id, item, &dunning.reasons(id, item)), presence);
        for payment in rows::payments(id, item) {
            self.add("payments", payment, presence);
        }
    }
}

/// The open receivables of one company code in one currency.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Total {
    pub company_code: String,
    pub currency: String,
    pub count: u64,
    pub amount: Decimal,
}

pub(crate) fn totals<'a>(open: impl Iterator<Item = (&'a str, &'a str, Decimal)>) -> Vec<Total> {
    let mut sums: BTreeMap<(&str, &str), (u64, Decimal)> = BTreeMap::new();
    for (company_code, currency, amount) in open {
        let (count, sum) = sums.entry((company_code, currency)).or_default();
        (*count, *sum) = (*count + 1, sum.saturating_add(amount));
    }
    sums.into_iter()
        .map(|((company_code, currency), (count, amount))| Total {
            company_code: company_code.to_owned(),
            currency: currency.to_owned(),
            count,
            amount,
        })
        .collect()
}

fn covers(company_codes: &[&str], company_code: &str) -> bool {
    company_codes.is_empty() || company_codes.contains(&company_code)
}

impl Utility {
    /// The rows for these company codes (none means all). `today` decides addresses, locks and deferrals.
    pub fn expected(&self, company_codes: &[&str], today: Date) -> Expected {
        let mut expected =
            Expected { rows: OBJECTS.map(|object| (object, Rows::new())).into(), ..Expected::default() };
        let dunning = Dunning::new(self, company_codes, today);
        let mut accounts: BTreeMap<AccountId, Presence> = BTreeMap::new();
        let mut name = |account: AccountId, presence: Presence| {
            accounts.entry(account).and_modify(|known| *known = presence.max(*known)).or_insert(presence);
        };
        let belongs = |(_, item): &(&ItemId, &Receivable)| {
            item.carries_debt() && covers(company_codes, &item.company_code)
        };

        for (&id, item) in self.items.iter().filter(belongs) {
            let presence = if item.unmappable { Presence::Any } else { Presence::Required };
            expected.add_receivable(id, item, &dunning, presence);
            name(item.account, presence);
        }
        for (&id, item) in self.removed.iter().filter(belongs) {
            if !item.is_open() {
                expected.add_receivable(id, item, &dunning, Presence::Optional);
            }
            name(item.account, Presence::Any);
        }
        for (&number, plan) in self.plans.iter().filter(|(_, plan)| covers(company_codes, &plan.company_code))
        {
            let installments: Vec<&Receivable> = self.document(number).map(|(_, item)| item).collect();
            let complete = plan.deactivated.is_some() || installments.len() == usize::from(plan.installments);
            let sound = complete && installments.iter().all(|item| !item.unmappable);
            let presence = if sound { Presence::Required } else { Presence::Any };
            expected.add(
                "installment_plans",
                rows::plan(number, plan, installments, &dunning.plan(number)),
                presence,
            );
            name(plan.account, presence);
        }
        for (&id, _) in
            self.accounts.iter().filter(|(_, account)| covers(company_codes, &account.company_code))
        {
            name(id, Presence::Required);
        }

        let mut debtors = BTreeSet::new();
        for (id, presence) in accounts {
            expected.add("contract_accounts", rows::account(id, &self.accounts[&id]), presence);
            debtors.insert((id.partner, presence));
        }
        for (number, presence) in debtors {
            expected.add("debtors", rows::debtor(number, &self.partners[&number], today), presence);
        }
        expected
    }

    /// By company code and currency. Needs no memory for rows, so it suits any size.
    pub fn open_totals(&self, company_codes: &[&str]) -> Vec<Total> {
        totals(
            self.items
                .values()
                .filter(|item| {
                    item.carries_debt() && item.is_open() && covers(company_codes, &item.company_code)
                })
                .map(|item| {
                    (
                        item.company_code.as_str(),
                        item.currency.code(),
                        item.currency.decimal(item.open_units()),
                    )
                }),
        )
    }

    /// Every `(amount, open_amount)` that the receivable with this Loader id ever had, oldest first.
    pub fn amount_history(&self, id: &str) -> Vec<(Decimal, Decimal)> {
        let Some(id) = ItemId::parse(id) else { return Vec::new() };
        let Some(item) = self.items.get(&id).or_else(|| self.removed.get(&id)) else { return Vec::new() };
        let earlier = self.earlier_amounts.get(&id).into_iter().flatten().copied();
        earlier
            .chain([(item.units(), item.open_units())])
            .map(|(amount, open)| (item.currency.decimal(amount), item.currency.decimal(open)))
            .collect()
    }
}
