//! Open amounts by group and currency.

use duebridge_model::Balance;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::RowState;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Totals(pub Vec<Total>);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Total {
    pub group: String,
    pub currency: String,
    pub count: u64,
    #[serde(with = "rust_decimal::serde::str")]
    pub amount: Decimal,
    /// How far the rows that are held, rejected or unmappable are off, whichever way.
    #[serde(with = "rust_decimal::serde::str")]
    pub explained: Decimal,
}

impl Totals {
    fn of(&mut self, balance: &Balance) -> &mut Total {
        let wanted = (balance.group.as_str(), balance.currency.as_str());
        let index = self
            .0
            .binary_search_by(|total| (&*total.group, &*total.currency).cmp(&wanted))
            .unwrap_or_else(|index| {
                self.0.insert(
                    index,
                    Total { group: wanted.0.to_owned(), currency: wanted.1.to_owned(), ..Total::default() },
                );
                index
            });
        &mut self.0[index]
    }

    pub fn add(&mut self, balance: &Balance) {
        let total = self.of(balance);
        total.count += 1;
        total.amount = total.amount.saturating_add(balance.amount);
    }

    /// Adds what the target has accepted of a row, and what its trouble explains.
    pub fn add_row(&mut self, row: &RowState) {
        row.balance().into_iter().for_each(|balance| self.add(balance));
        let Some(trouble) = &row.trouble else { return };
        let mut explain = |balance: &Balance, amount: Decimal| {
            let total = self.of(balance);
            total.explained = total.explained.saturating_add(amount.abs());
        };
        match (row.balance(), &trouble.balance) {
            (Some(has), Some(wants)) if (&has.group, &has.currency) == (&wants.group, &wants.currency) => {
                explain(has, wants.amount.saturating_sub(has.amount));
            }
            (has, wants) => has.into_iter().chain(wants).for_each(|balance| explain(balance, balance.amount)),
        }
    }
}
