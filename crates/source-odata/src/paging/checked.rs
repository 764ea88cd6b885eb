//! One page of a read, held against what was asked for.

use super::EarlyPages;
use super::completeness::confirm;
use super::culprit::name_culprit;
use super::cursor::Cursor;
use super::pages::{Page, cut_page};
use super::read::PagedRead;
use crate::checks::{RowTest, without_twins};
use crate::connection::Connection;
use crate::query::Condition;
use crate::{EntityQuery, Error, Filter};

/// Where the service refuses `or` across fields, the filter's alternatives are read one after another. A row that
/// matches two of them then comes twice.
pub(crate) fn page(
    connection: &Connection,
    early: Option<&EarlyPages>,
    source: &EntityQuery,
    filter: Option<&Filter>,
    cursor: &Cursor,
) -> Result<Page, Error> {
    cursor.check(source)?;
    let may_split = cursor.pages == 0 || cursor.alternative.is_some();
    let alternatives = filter.filter(|_| may_split).map(Filter::alternatives).unwrap_or_default();
    if cursor.alternative.is_none()
        && (alternatives.len() < 2 || !connection.habits.of(source).refuses_mixed_or)
    {
        match checked_page(connection, early, source, filter, cursor) {
            Err(error) if alternatives.len() > 1 && error.is_bad_query() => {}
            other => return other,
        }
    }
    let at = cursor.alternative.unwrap_or(0);
    let mut page = checked_page(connection, early, source, alternatives.get(at).or(filter), cursor)?;
    connection.habits.learn(source, |habits| habits.refuses_mixed_or = true);
    match &mut page.next {
        Some(next) => next.alternative = Some(at),
        None if at + 1 < alternatives.len() => page.next.insert(Cursor::default()).alternative = Some(at + 1),
        None => {}
    }
    Ok(page)
}

fn checked_page(
    connection: &Connection,
    early: Option<&EarlyPages>,
    source: &EntityQuery,
    filter: Option<&Filter>,
    cursor: &Cursor,
) -> Result<Page, Error> {
    let read =
        PagedRead { early, ..PagedRead::new(connection, source, Condition::of(filter, source.version))? };
    if read.condition == Condition::Never {
        return Ok(Page::default());
    }
    read.counting.set(cursor.pages == 0);
    let Page { parts, mut next, .. } =
        cut_page(&read, cursor).map_err(|error| name_culprit(&read, cursor, error))?;
    let came: u64 = parts.iter().map(|part| part.len() as u64).sum();
    let rows = cursor.rows.map(|before| before + came);
    let count = read.count.get().or(cursor.count);
    match (&mut next, rows) {
        (Some(next), _) => (next.rows, next.count) = (rows, count),
        (None, Some(rows)) => confirm(&read, rows, count)?,
        (None, None) => {}
    }

    let test = filter.and_then(|filter| RowTest::of(filter, &source.fields));
    let (mut checked, mut excluded) = (Vec::new(), 0);
    for mut part in parts {
        if let Some(test) = &test {
            let before = part.len();
            part = part.retain(&source.fields, |row| test.passes(row))?;
            if part.len() < before {
                let rows = before - part.len();
                excluded += rows;
                tracing::warn!(
                    set = source.set,
                    rows,
                    "SAP sent rows that $filter excludes; they are left out"
                );
            }
        }
        checked.push(connection.without_secrets(source, without_twins(source, part)?)?);
    }
    Ok(Page { excluded, ..Page::new(checked, next) })
}
