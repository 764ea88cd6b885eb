//! What the Loader has of one debtor, which is what an erasure takes away.

use std::fmt;

use duebridge_control_api::{OpenAmounts, Share};
use duebridge_engine::{Debtor, Error, Family, Ledgers, Pool, Search, Totals};
use serde::{Deserialize, Serialize};

use super::budget::Budget;
use super::debtor::{parse_debtor, require_debtors};
use super::view::{View, is_shown};
use crate::text::Table;
use crate::{Host, RunError};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct StillOpen {
    debtor: String,
    pub(super) objects: Vec<AtLoader>,
    pub(super) open: Vec<OpenAmounts>,
    /// No row type has a balance, so `open` says nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    open_unknown: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct AtLoader {
    pub object: String,
    pub rows: u64,
}

impl StillOpen {
    pub(super) fn look_up(host: &Host, debtor: &str, budget: &mut Budget) -> Result<Self, RunError> {
        let debtor = parse_debtor(debtor)?;
        let Some(view) = View::open(&host.store)? else {
            return Ok(Self { debtor: debtor.0, ..Self::default() });
        };
        require_debtors(&view.model)?;
        Self::count(host, &view.pool, &view.ledgers, &debtor, &budget.search)
            .map_err(|error| budget.explain(host, "erase", error))
    }

    pub(super) fn count(
        host: &Host,
        pool: &Pool,
        ledgers: &Ledgers,
        debtor: &Debtor,
        search: &Search,
    ) -> Result<Self, Error> {
        let model = pool.model();
        let (mut family, mut totals, mut objects) = (
            Family::of(pool, debtor, host.day(host.clock.now()), &search.about("open"))?,
            Totals::default(),
            Vec::new(),
        );
        for row_type in model.rows.ids() {
            let mut rows = 0;
            ledgers.search(row_type, &search.about("open"), |key, row| {
                let is_theirs = family.includes(row_type, key, row);
                if is_theirs && row.at_target() {
                    rows += 1;
                    if model.rows[row_type].has_balance() {
                        totals.add_row(row);
                    }
                }
                is_theirs
            })?;
            if is_shown(host, model, row_type) {
                objects.push(AtLoader { object: model.rows[row_type].name.clone(), rows });
            }
        }
        let open = totals.0.into_iter().filter(|total| total.count > 0).map(|total| OpenAmounts {
            company_code: total.group,
            currency: total.currency,
            loader: Share { count: total.count, amount: total.amount },
            ..OpenAmounts::default()
        });
        Ok(Self {
            debtor: debtor.0.clone(),
            objects,
            open: open.collect(),
            open_unknown: !model.rows.iter().any(|row| row.has_balance()),
        })
    }
}

pub(super) fn open_table(open: &[OpenAmounts]) -> Table<4> {
    let lines = open.iter().map(|OpenAmounts { company_code, currency, loader, .. }| {
        [company_code.clone(), currency.clone(), loader.count.to_string(), loader.amount.to_string()]
    });
    Table::new(["Company code", "Currency", ">Open items", ">Amount"], lines)
}

impl fmt::Display for StillOpen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.objects.iter().map(|it| [it.object.clone(), it.rows.to_string()]);
        write!(f, "Debtor {}\n{}", self.debtor, Table::new(["Object", ">At the Loader"], lines))?;
        match self.open.as_slice() {
            [] if self.open_unknown => {
                writeln!(f, "The variant has no `balance`, so what is open is unknown.")?
            }
            [] => writeln!(f, "Nothing of theirs is open.")?,
            open => write!(f, "Still open, and no longer collected after an erasure\n{}", open_table(open))?,
        }
        writeln!(f, "Nothing was erased.")
    }
}
