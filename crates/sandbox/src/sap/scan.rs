//! Finds a query's rows. The filter first narrows the leading key field to ranges, through the key or an
//! index, so that a page deep in millions of rows, a list of documents or a delta costs only its own rows.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use jiff::civil::Date;

use super::filter::{Filter, Operator};
use super::literal::Literal;
use super::query::{Query, Scope};
use super::schema::{Cell, Property, Row, Table};
use crate::utility::records::{AccountId, ItemId, Receivable};
use crate::utility::{Index, Utility};

/// Over more days than this, a search of all items is quicker than the index.
const MOST_INDEXED_DAYS: usize = 40;

const NUMBERS_WITH_AN_INDEX: [&str; 3] = ["ContractAccount", "BusinessPartner", "CASubstituteDocumentNumber"];

type Range = RangeInclusive<u64>;

/// The first range of leading keys from `from` on in which the filter can hold. It may hold too much and never
/// too little, since each row is still tested against the whole filter.
fn next_range(filter: &Filter, from: u64, scope: Scope<'_>, utility: &Utility) -> Option<Range> {
    match filter {
        Filter::All(parts) => {
            let mut start = from;
            loop {
                let common = parts.iter().try_fold(start..=u64::MAX, |common, part| {
                    let range = next_range(part, *common.start(), scope, utility)?;
                    Some(*range.start()..=*common.end().min(range.end()))
                })?;
                if !common.is_empty() {
                    return Some(common);
                }
                start = *common.start();
            }
        }
        Filter::Any(parts) => parts
            .iter()
            .filter_map(|part| next_range(part, from, scope, utility))
            .min_by_key(|range| *range.start()),
        Filter::Compare(property, operator, literal) => {
            compared(property, *operator, literal, from, scope, utility).filter(|range| !range.is_empty())
        }
        Filter::Not(_) => Some(from..=u64::MAX),
    }
}

fn compared(
    property: &Property,
    operator: Operator,
    literal: &Literal,
    from: u64,
    scope: Scope<'_>,
    utility: &Utility,
) -> Option<Range> {
    use Operator::{Eq, Ge, Gt, Le, Lt};
    let leads = property.name == scope.entity.properties[0].name;
    let indexes = &utility.indexes;
    let since = |index: &Index<Date>, day: Date| match index.within(day..=Date::MAX).nth(MOST_INDEXED_DAYS) {
        Some(_) => Some(from..=u64::MAX),
        None => first_in(index.within(day..=Date::MAX), from),
    };
    match (scope.entity.table, property.name, operator, literal) {
        // A lock's leading key is no number, and there are few enough locks to search them all.
        (Table::Locks, ..) => Some(from..=u64::MAX),
        (_, _, Eq, &Literal::Text(_, Some(number))) if leads => Some(number.max(from)..=number),
        (_, _, Gt | Ge, &Literal::Text(_, Some(number))) if leads => Some(number.max(from)..=u64::MAX),
        (_, _, Lt | Le, &Literal::Text(_, Some(number))) if leads => Some(from..=number),
        // A number in another spelling than the service's own matches nothing.
        (_, name, Eq, Literal::Text(text, None))
            if !text.is_empty() && (leads || NUMBERS_WITH_AN_INDEX.contains(&name)) =>
        {
            None
        }
        (Table::Items, "CAPostingDate", Eq | Gt | Ge, &Literal::Date(day)) => since(&indexes.posted, day),
        (Table::Items, "CAClearingDate", Eq | Gt | Ge, &Literal::Date(day)) => since(&indexes.cleared, day),
        (Table::Items, "CAClearingPostingIsReset", Eq, Literal::Flag(true)) => {
            first_in([&indexes.reopened], from)
        }
        (Table::Items, "ContractAccount", Eq, &Literal::Text(_, Some(number))) => {
            first_in(indexes.account.within(number..=number), from)
        }
        (Table::Items, "CASubstituteDocumentNumber", Eq, Literal::Text(_, Some(number))) => {
            first_of(utility.originals.get(number)?.iter().map(|id| id.document), from)
        }
        (Table::Accounts, "BusinessPartner", Eq, Literal::Text(_, Some(number))) => {
            first_of(utility.partners.get(number)?.accounts.iter().copied(), from)
        }
        _ => Some(from..=u64::MAX),
    }
}

fn first_of(numbers: impl Iterator<Item = u64>, from: u64) -> Option<Range> {
    numbers.filter(|number| *number >= from).min().map(|number| number..=number)
}

fn first_in<'a>(sets: impl IntoIterator<Item = &'a BTreeSet<u64>>, from: u64) -> Option<Range> {
    first_of(sets.into_iter().filter_map(|set| set.range(from..).next().copied()), from)
}

/// A service that does not expand repetitions shows their template, and then only those with a clearing.
fn item_rows<'a>(
    id: ItemId,
    item: &'a Receivable,
    scope: Scope<'a>,
    utility: &'a Utility,
) -> impl Iterator<Item = Row<'a>> {
    let folded = scope.options.installment_template && id.repetition > 0;
    let template = (folded && id.repetition == 1).then(|| &utility.templates[&id.document]);
    let template =
        template.map(|template| Row::Item(ItemId { repetition: 0, ..id }, template, 0, &template.subs[0]));
    let subs = if folded && item.clearings().next().is_none() { &[] } else { &item.subs[..] };
    template.into_iter().chain((0..).zip(subs).map(move |(position, sub)| Row::Item(id, item, position, sub)))
}

fn rows_in<'a>(
    range: Range,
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
                .filter(move |(_, item)| shown(&item.company_code))
                .flat_map(move |(id, item)| item_rows(*id, item, scope, utility)),
        ),
        Table::Locks => Box::new(utility.locks.rows().map(Row::Lock)),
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

/// The key as texts that sort in the order of the rows.
pub(super) fn key_of(row: Row<'_>, scope: Scope<'_>) -> Vec<String> {
    let text = |property: &Property| match (property.read)(row, scope.options) {
        Cell::Number(number) => format!("{number:012}"),
        Cell::Text(text) => text.to_owned(),
        Cell::Date(date) => date.to_string(),
        Cell::Null | Cell::Flag(_) | Cell::Amount(_) => String::new(),
    };
    scope.entity.key().iter().map(text).collect()
}

/// The rows that pass the filter, in key order, from past the key `after`.
pub(super) fn matching<'a>(
    query: &'a Query,
    after: Option<&'a [String]>,
    scope: Scope<'a>,
    utility: &'a Utility,
) -> impl Iterator<Item = Row<'a>> {
    let from = after.and_then(|key| key.first()?.parse().ok()).unwrap_or(0);
    let is_shown = !scope.options.empty_sets.contains(scope.entity.set);
    let first = next_range(&query.filter, from, scope, utility).filter(|_| is_shown);
    std::iter::successors(first, move |last| {
        next_range(&query.filter, last.end().checked_add(1)?, scope, utility)
    })
    .flat_map(move |range| rows_in(range, scope, utility))
    .skip_while(move |row| after.is_some_and(|after| key_of(*row, scope).as_slice() <= after))
    .filter(move |row| query.filter.holds(*row, scope.options))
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
