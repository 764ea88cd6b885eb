//! What the Loader has accepted, before and after a run.

use std::collections::{BTreeSet, VecDeque};
use std::fmt;

use duebridge_control_api::{Dunning, Reconciliation, Share};
use duebridge_engine::store::Chunks;
use duebridge_engine::{CHUNK, Error, RowState, Search, Totals};
use duebridge_model::RowTypeId;
use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::RunError;
use crate::error::Interrupt;
use crate::operator::view::View;
use crate::reconciliation::dunning;
use crate::text::{Table, plain};

/// Of each kind of change, for each object.
const EXAMPLES: u64 = 2;
/// JSON has them whole.
const EXAMPLE_WIDTH: usize = 300;

type Fields = Map<String, Value>;
/// An item's key, and its rows.
type Ledger = (String, Vec<RowState>);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(in crate::operator) struct Difference {
    pub new: u64,
    pub changed: u64,
    pub deleted: u64,
    pub examples: Vec<Example>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::operator) struct Example {
    change: String,
    id: String,
    /// The Loader's version, if the state can still give it.
    before: Option<Fields>,
    after: Option<Fields>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::operator) struct OpenTotal {
    pub company_code: String,
    pub currency: String,
    pub loader: Share,
    pub after: Share,
    /// If the run would read every open item.
    pub sap: Option<Share>,
    /// The amount of the rows that would be held or unmappable.
    #[serde(with = "rust_decimal::serde::str")]
    explained: Decimal,
    /// After the run, if the variant says what blocks a row.
    pub dunning: Option<Dunning>,
}

/// One state's ledgers of one object, in key order.
struct Side<'a> {
    view: Option<(&'a View, RowTypeId)>,
    chunk: VecDeque<Ledger>,
    rest: Box<dyn Iterator<Item = Result<Vec<Ledger>, Error>> + 'a>,
}

impl<'a> Side<'a> {
    fn new(view: Option<&'a View>, object: &str, after: Option<&str>) -> Self {
        let view = view.and_then(|view| Some((view, view.model.row(object)?)));
        let chunks = view.map(|(view, row_type)| {
            Chunks::new(CHUNK, move |after, limit| view.ledgers.scan(row_type, after, limit)).after(after)
        });
        let rest = chunks.into_iter().flatten();
        Self { view, chunk: VecDeque::new(), rest: Box::new(rest) }
    }

    fn next_key(&mut self) -> Result<Option<String>, RunError> {
        if self.chunk.is_empty()
            && let Some(chunk) = self.rest.next()
        {
            self.chunk = chunk?.into();
        }
        Ok(self.chunk.front().map(|(key, _)| key.clone()))
    }

    fn take(&mut self, key: &str) -> Vec<RowState> {
        self.chunk.pop_front_if(|(front, _)| front == key).map(|(_, rows)| rows).unwrap_or_default()
    }

    /// The version of a row that was accepted.
    fn fields(&self, key: &str, row: Option<&RowState>, today: Date) -> Result<Option<Fields>, RunError> {
        let (Some((view, row_type)), Some(row)) = (self.view, row) else { return Ok(None) };
        let json =
            view.ledgers.render(row_type, key, &row.id, today)?.filter(|json| row.is_accepted_as(json));
        Ok(json.map(|json| serde_json::from_slice(&json)).transpose()?)
    }
}

/// What a comparison has found so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Compared {
    totals: [Totals; 2],
    /// Of each object that has been begun.
    pub differences: Vec<Difference>,
}

pub(super) struct Comparison<'a> {
    views: [Option<&'a View>; 2],
    so_far: &'a mut Compared,
    today: Date,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(
        before: Option<&'a View>,
        after: &'a View,
        so_far: &'a mut Compared,
        today: Date,
    ) -> Self {
        Self { views: [before, Some(after)], so_far, today }
    }

    /// Compares the object at this place among the objects, unless an earlier step has done so.
    pub(super) fn object(&mut self, place: usize, object: &str, search: &Search) -> Result<(), Interrupt> {
        let Compared { totals, differences } = &mut *self.so_far;
        differences.resize_with(differences.len().max(place + 1), Difference::default);
        let (difference, search) = (&mut differences[place], search.about("compared").about(object));
        let [mut before, mut after] =
            self.views.map(|view| Side::new(view, object, search.position().as_deref()));
        let (mut last, mut items) = (None, 0);
        let models = self.views.into_iter().flatten().map(|view| &view.model);
        let is_summed =
            models.flat_map(|model| model.rows.iter()).any(|row| row.name == object && row.has_balance());
        while let Some(key) = [before.next_key()?, after.next_key()?].into_iter().flatten().min() {
            let sides = [before.take(&key), after.take(&key)];
            for (rows, totals) in sides.iter().zip(&mut *totals).filter(|_| is_summed) {
                rows.iter().for_each(|row| totals.add_row(row));
            }
            for id in sides.iter().flatten().map(|row| &row.id).collect::<BTreeSet<_>>() {
                let [old, new] = sides
                    .each_ref()
                    .map(|rows| rows.iter().find(|row| row.id == *id && row.accepted.is_some()));
                let (change, count) = match (old, new) {
                    (None, Some(_)) => ("new", &mut difference.new),
                    (Some(_), None) => ("deleted", &mut difference.deleted),
                    (Some(old), Some(new)) if old.accepted != new.accepted => {
                        ("changed", &mut difference.changed)
                    }
                    _ => continue,
                };
                *count += 1;
                if *count <= EXAMPLES {
                    let (before, after) =
                        (before.fields(&key, old, self.today)?, after.fields(&key, new, self.today)?);
                    difference.examples.push(Example {
                        change: change.to_owned(),
                        id: id.to_string(),
                        before,
                        after,
                    });
                }
            }
            items += 1;
            if items % CHUNK == 0 {
                search.advance(&key)?;
            }
            last = Some(key);
        }
        Ok(last.map_or(Ok(()), |last| search.advance(&last))?)
    }

    /// Of the objects compared so far. `in_sap` covers the company codes `codes`, of which none means all.
    pub(super) fn totals(&self, in_sap: Option<&[Reconciliation]>, codes: &[String]) -> Vec<OpenTotal> {
        let (reconciled, in_sap) = (in_sap.is_some(), in_sap.unwrap_or_default());
        let mut rows = self.views[1].iter().flat_map(|view| view.model.rows.iter());
        let can_block = rows.any(|row| row.has_balance() && row.blocking.is_some());
        let stored = self
            .so_far
            .totals
            .iter()
            .flat_map(|totals| &totals.0)
            .map(|total| (&total.group, &total.currency));
        let groups: BTreeSet<_> =
            stored.chain(in_sap.iter().map(|line| (&line.company_code, &line.currency))).collect();
        let line = |group: (&String, &String)| {
            let [before, after] = self.so_far.totals.each_ref().map(|totals| {
                totals
                    .0
                    .iter()
                    .find(|total| (&total.group, &total.currency) == group)
                    .cloned()
                    .unwrap_or_default()
            });
            // A sum of nothing has no digits of its own.
            let zero = Decimal::new(0, before.amount.scale().max(after.amount.scale()));
            let written = |amount: Decimal| if amount.is_zero() { zero } else { amount };
            let sap = in_sap.iter().find(|line| (&line.company_code, &line.currency) == group);
            OpenTotal {
                company_code: group.0.clone(),
                currency: group.1.clone(),
                loader: Share { count: before.count, amount: written(before.amount) },
                after: Share { count: after.count, amount: written(after.amount) },
                sap: (reconciled && (codes.is_empty() || codes.contains(group.0))).then(|| {
                    let (count, amount) = sap.map_or((0, zero), |line| (line.sap_count, line.sap_amount));
                    Share { count, amount }
                }),
                explained: written(after.explained),
                dunning: can_block.then(|| dunning(&after, zero)),
            }
        };
        groups.into_iter().map(line).collect()
    }
}

impl OpenTotal {
    /// `None` if the variant blocks nothing.
    pub(super) fn dunning_table(totals: &[Self]) -> Option<Table<5>> {
        let mut lines = Vec::new();
        for total in totals {
            let dunning = total.dunning.as_ref()?;
            let reasons = dunning.reasons.iter().map(|(reason, share)| (format!("  {reason}"), share));
            let sums = [("dunnable".to_owned(), &dunning.dunnable), ("blocked".to_owned(), &dunning.blocked)];
            lines.extend(sums.into_iter().chain(reasons).map(|(what, share)| {
                [
                    total.company_code.clone(),
                    total.currency.clone(),
                    what,
                    share.count.to_string(),
                    share.amount.to_string(),
                ]
            }));
        }
        Some(Table::new(["Company code", "Currency", "Open items", ">Count", ">Amount"], lines))
    }

    pub(super) fn table(totals: &[Self]) -> Table<6> {
        let sum = |Share { count, amount }: &Share| format!("{amount} ({count})");
        let lines = totals.iter().map(|total| {
            let (code, currency) = (total.company_code.clone(), total.currency.clone());
            let sap = total.sap.as_ref().map_or("not read".to_owned(), sum);
            [code, currency, sum(&total.loader), sum(&total.after), sap, total.explained.to_string()]
        });
        Table::new(["Company code", "Currency", ">Loader now", ">Loader after", ">SAP", ">Held back"], lines)
    }
}

impl fmt::Display for Example {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<String> = match (&self.before, &self.after) {
            (Some(before), Some(after)) => {
                let old = |name: &str| before.get(name).unwrap_or(&Value::Null);
                let differing = after.iter().filter(|(name, value)| old(name) != *value);
                differing.map(|(name, value)| format!("{name} {} -> {value}", old(name))).collect()
            }
            (before, after) => {
                let all = before
                    .iter()
                    .chain(after)
                    .flatten()
                    .filter(|(name, value)| *name != "id" && !value.is_null());
                all.map(|(name, value)| format!("{name} {value}")).collect()
            }
        };
        let colon = if fields.is_empty() { "" } else { ": " };
        let line = plain(&format!("{} ({}){colon}{}", self.id, self.change, fields.join(", ")));
        match line.char_indices().nth(EXAMPLE_WIDTH) {
            Some((end, _)) => write!(f, "{} ...", &line[..end]),
            None => f.write_str(&line),
        }
    }
}
