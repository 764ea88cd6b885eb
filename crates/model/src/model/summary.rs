//! Sums over stored items, which `preview` shows for sign-off.

use jiff::civil::Date;
use rust_decimal::Decimal;

use crate::expr::{Buffers, Computed, Env, Expr};
use crate::{ItemTypeId, NoLookups, Record, Value, field};

#[derive(Debug)]
pub struct Summary {
    pub name: String,
    pub item: ItemTypeId,
    pub(crate) each: Option<usize>,
    pub(crate) filter: Option<Expr>,
    pub(crate) by: Vec<(String, Expr)>,
    pub(crate) amount: Expr,
}

/// What one item or element adds to a summary.
pub struct SummaryLine {
    /// One text for each of the summary's headings.
    pub group: Vec<String>,
    pub amount: Decimal,
}

impl Summary {
    /// The names of what it groups by.
    pub fn headings(&self) -> impl Iterator<Item = &str> {
        self.by.iter().map(|(name, _)| name.as_str())
    }

    /// What an item's [record](crate::ItemType::record) adds. Unreadable amounts are left out, since their rows
    /// are reported as unmappable.
    pub fn lines(&self, record: Record, today: Date) -> Vec<SummaryLine> {
        let (record, computed, mut lookups) = (Value::Record(record), Computed::default(), NoLookups);
        let mut env = Env::new(&record, &computed, Buffers::default(), today, &mut lookups);
        let sources =
            self.each.map_or(std::slice::from_ref(&record), |slot| field(record.parts(), slot).parts());
        let mut lines = Vec::new();
        for source in sources {
            env.start_over();
            env.stack.push(source);
            let wanted = self.filter.as_ref().is_none_or(|filter| filter.test(&mut env) == Ok(true));
            let Some(amount) = self.amount.eval(&mut env).number().filter(|_| wanted) else { continue };
            let mut group = vec![String::new(); self.by.len()];
            for (text, (_, part)) in group.iter_mut().zip(&self.by) {
                part.eval(&mut env).write_text(text);
            }
            lines.push(SummaryLine { group, amount });
        }
        lines
    }
}
