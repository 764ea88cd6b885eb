//! The variant's own sums over the stored items, such as the cleared amount for each clearing reason.

use std::collections::BTreeMap;
use std::fmt;

use duebridge_engine::store::Chunks;
use duebridge_engine::{CHUNK, Error, Search};
use duebridge_model::Summary;
use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::operator::view::View;
use crate::text::Table;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Sums {
    name: String,
    by: Vec<String>,
    lines: Vec<Line>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Line {
    /// One text for each of `by`.
    group: Vec<String>,
    count: u64,
    #[serde(with = "rust_decimal::serde::str")]
    amount: Decimal,
}

impl Sums {
    pub(super) fn empty(summary: &Summary) -> Self {
        Self {
            name: summary.name.clone(),
            by: summary.headings().map(str::to_owned).collect(),
            lines: Vec::new(),
        }
    }

    /// Adds the items that no earlier step has added.
    pub(super) fn add_up(
        &mut self,
        view: &View,
        summary: &Summary,
        today: Date,
        search: &Search,
    ) -> Result<(), Error> {
        let search = search.about("summed").about(&summary.name);
        let chunks = Chunks::new(CHUNK, |after, limit| view.pool.scan(summary.item, after, limit));
        for chunk in chunks.after(search.position().as_deref()) {
            let chunk = chunk?;
            let mut sums: BTreeMap<_, _> =
                self.lines.drain(..).map(|it| (it.group, (it.count, it.amount))).collect();
            for (key, item) in chunk.iter().filter(|(_, item)| item.is_live()) {
                for line in summary.lines(view.model.items[summary.item].record(key, item), today) {
                    let (count, amount) = sums.entry(line.group).or_default();
                    (*count, *amount) = (*count + 1, amount.saturating_add(line.amount));
                }
            }
            self.lines.extend(sums.into_iter().map(|(group, (count, amount))| Line { group, count, amount }));
            chunk.last().map_or(Ok(()), |(last, _)| search.advance(last))?;
        }
        Ok(())
    }
}

impl fmt::Display for Sums {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.lines.is_empty() {
            return Ok(());
        }
        let lines = self
            .lines
            .iter()
            .map(|line| [line.group.join(" / "), line.count.to_string(), line.amount.to_string()]);
        write!(
            f,
            "\nSums of `{}`, by {}\n{}",
            self.name,
            self.by.join(" / "),
            Table::new(["Group", ">Count", ">Amount"], lines)
        )
    }
}
