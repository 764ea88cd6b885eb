//! Finds a query's rows. The filter first narrows the leading key field to a few ranges, so that a
//! page deep in millions of rows, or a list of documents, costs no more than the first page.

use std::ops::RangeInclusive;

use super::SapOptions;
use super::filter::{Filter, Operator};
use super::literal::Literal;
use super::query::{Query, Scope};
use super::schema::{Cell, Row, Table};
use crate::utility::Utility;
use crate::utility::records::{AccountId, ItemId};

/// Ascending and apart.
type Ranges = Vec<RangeInclusive<u64>>;

fn everything() -> Ranges {
    vec![0..=u64::MAX]
}

fn union(mut ranges: Ranges) -> Ranges {
    ranges.sort_by_key(|range| *range.start());
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start() <= kept.end();
        if overlaps {
            *kept = *kept.start()..=*kept.end().max(next.end());
        }
        overlaps
    });
    ranges
}

fn intersection(left: Ranges, right: Ranges) -> Ranges {
    left.iter()
        .flat_map(|a| right.iter().map(move |b| *a.start().max(b.start())..=*a.end().min(b.end())))
        .filter(|range| !range.is_empty())
        .collect()
}

fn points(numbers: impl Iterator<Item = u64>) -> Ranges {
    union(numbers.map(|number| number..=number).collect())
}

/// May hold too much, never too little: each row is still tested against the whole filter.
fn candidates(filter: &Filter, scope: Scope<'_>, utility: &Utility) -> Ranges {
    let each = |part| candidates(part, scope, utility);
    match filter {
        Filter::All(parts) => parts.iter().map(each).fold(everything(), intersection),
        Filter::Any(parts) => union(parts.iter().flat_map(each).collect()),
        &Filter::Compare(property, operator, Literal::Text(_, Some(number))) => {
            let leads = property.name == scope.entity.properties[0].name;
            match (operator, scope.entity.table, property.name) {
                (Operator::Eq, ..) if leads => vec![number..=number],
                (Operator::Gt | Operator::Ge, ..) if leads => vec![number..=u64::MAX],
                (Operator::Lt | Operator::Le, ..) if leads => vec![0..=number],
                (Operator::Eq, Table::Items, "CASubstituteDocumentNumber") => {
                    points(utility.originals.get(&number).into_iter().flatten().map(|id| id.document))
                }
                (Operator::Eq, Table::Accounts, "BusinessPartner") => points(
                    utility.partners.get(&number).into_iter().flat_map(|partner| &partner.accounts).copied(),
                ),
                _ => everything(),
            }
        }
        Filter::Compare(..) | Filter::Not(_) => everything(),
    }
}

fn rows_in<'a>(
    range: RangeInclusive<u64>,
    scope: Scope<'a>,
    utility: &'a Utility,
) -> Box<dyn Iterator<Item = Row<'a>> + 'a> {
    let shown = |company_code: &str| !utility.hidden_company_codes.contains(company_code);
    let (first, last) = (*range.start(), *range.end());
    match scope.entity.table {
        Table::Accounts => Box::new(
            utility
                .accounts
                .range(
                    AccountId { account: first, partner: 0 }..=AccountId { account: last, partner: u64::MAX },
                )
                .filter(move |(_, account)| shown(&account.company_code))
                .map(|(id, account)| Row::Account(*id, account)),
        ),
        Table::Items => Box::new(
            utility
                .items
                .range(ItemId::first_of(first)..=ItemId::last_of(last))
                .filter(move |(id, item)| {
                    shown(&item.company_code) && !(scope.options.installment_template && id.repetition > 1)
                })
                .flat_map(|(id, item)| {
                    (0..).zip(&item.subs).map(|(position, sub)| Row::Item(*id, item, position, sub))
                }),
        ),
        Table::Plans => Box::new(
            utility
                .plans
                .range(range)
                .filter(move |(_, plan)| shown(&plan.company_code))
                .map(|(id, plan)| Row::Plan(*id, plan)),
        ),
        Table::Partners => {
            Box::new(utility.partners.range(range).map(|(id, partner)| Row::Partner(*id, partner)))
        }
        // Served through their partner only.
        Table::Addresses | Table::Emails | Table::Usages => Box::new(std::iter::empty()),
    }
}

pub(super) fn key_of(row: Row<'_>, scope: Scope<'_>) -> Vec<u64> {
    let number = |cell| if let Cell::Number(number) = cell { number } else { 0 };
    scope.entity.key().iter().map(|property| number((property.read)(row, scope.options))).collect()
}

/// The rows that pass the filter, in key order, from past the key `after`.
pub(super) fn matching<'a>(
    query: &'a Query,
    after: Option<&'a [u64]>,
    scope: Scope<'a>,
    utility: &'a Utility,
) -> impl Iterator<Item = Row<'a>> {
    let from = after.and_then(<[u64]>::first).copied().unwrap_or(0);
    let options: &SapOptions = scope.options;
    intersection(candidates(&query.filter, scope, utility), vec![from..=u64::MAX])
        .into_iter()
        .flat_map(move |range| rows_in(range, scope, utility))
        .skip_while(move |row| after.is_some_and(|after| key_of(*row, scope).as_slice() <= after))
        .filter(move |row| query.filter.holds(*row, options))
}

pub(super) fn children(row: Row<'_>, table: Table) -> Vec<Row<'_>> {
    match (row, table) {
        (Row::Partner(id, partner), _) => {
            partner.addresses.iter().map(|address| Row::Address(id, address)).collect()
        }
        (Row::Address(_, address), Table::Emails) => (1..)
            .zip(&address.emails)
            .map(|(ordinal, email)| Row::Email(address.id, ordinal, email))
            .collect(),
        (Row::Address(partner, address), _) => {
            address.usages.iter().map(|usage| Row::Usage(partner, address.id, usage)).collect()
        }
        _ => Vec::new(),
    }
}
