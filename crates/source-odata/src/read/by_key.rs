//! Asks for the entries of a fetch queue, in several requests side by side, and with a bound on the rows in memory.

use std::collections::HashSet;
use std::sync::Arc;

use duebridge_engine::Error;
use duebridge_engine::store::Store;

use super::phases::Position;
use super::queue::{KEYS_PER_REQUEST, Lookup};
use crate::{Client, Cursor, EntityQuery, Filter, Literal, Paging, Row, Rows};

pub(super) struct ByKey<'a> {
    pub client: &'a Client,
    pub query: &'a EntityQuery,
    /// What is asked besides the keys.
    pub filter: Option<&'a Filter>,
    pub store: &'a dyn Store,
    pub queue: String,
    pub page_size: usize,
    pub is_out_of_time: &'a Arc<dyn Fn() -> bool + Send + Sync>,
}

/// Some successive entries of the queue, and how they are asked for.
struct Request {
    entries: Vec<(String, Lookup)>,
    /// They are so many neighbours that they are asked for as a range of document numbers.
    is_range: bool,
    ends_queue: bool,
}

/// The rows of some pages, and the cursor of the next if there are more.
type Answer = (Vec<Rows>, Option<Cursor>);

impl Lookup {
    /// Its document number, if a range may stand for it. That a missed document is gone must be certain.
    fn number(&self) -> Option<&str> {
        let [(_, forms)] = &self.fields[..] else { return None };
        let [number] = &forms[..] else { return None };
        (!self.missed && self.old_key.is_none() && number.bytes().all(|byte| byte.is_ascii_digit()))
            .then_some(number)
    }
}

/// How many of the first entries name at least a third of the numbers from the first of them to the last.
fn neighbours(entries: &[(String, Lookup)]) -> usize {
    let number = |(_, lookup): &(String, Lookup)| {
        lookup.number().and_then(|it| Some((it.len(), it.parse::<u64>().ok()?)))
    };
    let Some((digits, first)) = entries.first().and_then(number) else { return 0 };
    let (mut count, mut last) = (0, first);
    for (place, (length, number)) in entries.iter().map_while(number).enumerate() {
        if length != digits || number < last {
            break;
        }
        last = number;
        if number - first < 3 * (place as u64 + 1) {
            count = place + 1;
        }
    }
    count
}

impl ByKey<'_> {
    /// Makes the next requests, adds their rows to `parts`, and says where the queue then stands.
    pub(super) fn round(&self, from: Position, parts: &mut Vec<Rows>) -> Result<Position, Error> {
        let (mut requests, mut page) = (Vec::<Request>::new(), Cursor::default());
        if let Position::Among { after, last, page: next } = &from {
            let mut entries = self.entries(after.as_deref(), KEYS_PER_REQUEST)?;
            entries.retain(|(key, _)| key <= last);
            requests.push(Request { entries, is_range: false, ends_queue: false });
            page.clone_from(next);
        } else {
            while requests.len() < self.client.width() && requests.last().is_none_or(|last| !last.ends_queue)
            {
                let after = requests.last().and_then(Request::last_key).or(from.key());
                requests.push(self.plan(after)?);
            }
        }
        requests.retain(|request| !request.entries.is_empty());
        let jobs = requests.iter().map(|request| {
            let (query, filter, page, rows) =
                (self.query.clone(), self.filter_of(request), page.clone(), self.page_size);
            let is_out_of_time = self.is_out_of_time.clone();
            move |client: &Client| {
                ask(client, &query, &filter, page, |count| count >= rows || (count > 0 && is_out_of_time()))
            }
        });
        let answers = self.client.all(jobs.collect());

        let mut position = if requests.is_empty() { Position::End } else { from };
        for (request, answer) in requests.iter().zip(answers) {
            let (mut answered, mut more) = (request.entries.len(), None);
            if request.is_range {
                let Some(count) = self.take_range(request, answer, parts)? else {
                    self.client.habits().learn(self.query, |habits| habits.fails_ranges = true);
                    break;
                };
                answered = count;
            } else {
                let (rows, next) = answer?;
                parts.extend(rows);
                more = next;
            }
            let last = request.entries[answered - 1].0.clone();
            position = match more {
                Some(page) => {
                    return Ok(Position::Among { after: position.key().map(str::to_owned), last, page });
                }
                None if answered < request.entries.len() => return Ok(Position::After(last)),
                None if request.ends_queue => Position::End,
                None => Position::After(last),
            };
        }
        Ok(position)
    }

    fn entries(&self, after: Option<&str>, limit: usize) -> Result<Vec<(String, Lookup)>, Error> {
        let records = self.store.scan(&self.queue, "", after, limit)?;
        records.into_iter().map(|(key, bytes)| Ok((key, serde_json::from_slice(&bytes)?))).collect()
    }

    /// The request for the entries past `after`: a range, or as many keys as fit into a URL.
    fn plan(&self, after: Option<&str>) -> Result<Request, Error> {
        let entries = self.entries(after, KEYS_PER_REQUEST)?;
        let mut request = Request { ends_queue: entries.len() < KEYS_PER_REQUEST, entries, is_range: false };
        let habits = self.client.habits().of(self.query);
        let fewest = KEYS_PER_REQUEST.min(self.page_size).max(2);
        if self.query.group == 1
            && self.query.paging == Paging::Key
            && !habits.fails_ranges
            && neighbours(&request.entries) >= fewest
        {
            // The rows of the range should fit one page.
            let most = (self.page_size / habits.rows_per_document.max(2)).max(fewest);
            let mut entries = self.entries(after, most + 1)?;
            let (length, count) = (entries.len(), neighbours(&entries[..most.min(entries.len())]));
            if count >= fewest {
                entries.truncate(count);
                return Ok(Request { entries, is_range: true, ends_queue: count == length });
            }
        }
        while request.entries.len() > 1 && !self.client.fits(self.query, &self.filter_of(&request)) {
            request.entries.truncate(request.entries.len() * 7 / 8);
            request.ends_queue = false;
        }
        Ok(request)
    }

    fn filter_of(&self, request: &Request) -> Filter {
        let lookups = || request.entries.iter().map(|(_, lookup)| lookup);
        let keys = if request.is_range {
            let name = || self.query.fields[self.query.key[0]].name.clone();
            let bound = |end: Option<&Lookup>| {
                Literal::Text(end.and_then(Lookup::number).unwrap_or_default().to_owned())
            };
            vec![
                Filter::Ge(name(), bound(lookups().next())),
                Filter::Le(name(), bound(lookups().next_back())),
            ]
        } else {
            vec![Filter::Or(lookups().map(|lookup| lookup.filter(&self.query.fields)).collect())]
        };
        Filter::And(self.filter.into_iter().cloned().chain(keys).collect())
    }

    /// Takes the rows of the documents that were wanted, and says how many of the entries are answered. `None` if the
    /// service has refused the range, or if one of its documents is missing: that must be asked for by its key.
    fn take_range(
        &self,
        request: &Request,
        answer: Result<Answer, crate::Error>,
        parts: &mut Vec<Rows>,
    ) -> Result<Option<usize>, Error> {
        let (rows, more) = match answer {
            Err(error) if error.is_bad_query() => return Ok(None),
            answer => answer?,
        };
        let key = self.query.key[0];
        let came: HashSet<&str> = rows.iter().flatten().filter_map(|row| row.text(key)).collect();
        let wanted: Vec<&str> = request.entries.iter().filter_map(|(_, lookup)| lookup.number()).collect();
        let answered = wanted.iter().take_while(|number| came.contains(*number)).count();
        let is_cut_there = more.is_some() && !wanted[answered..].iter().any(|number| came.contains(number));
        if answered == 0 || (answered < wanted.len() && !is_cut_there) {
            return Ok(None);
        }
        let count: usize = rows.iter().map(Rows::len).sum();
        self.client.habits().learn(self.query, |habits| habits.rows_per_document = count / answered + 1);
        let is_wanted =
            |row: Row<'_>| row.text(key).is_some_and(|number| wanted.binary_search(&number).is_ok());
        for rows in rows {
            parts.push(rows.retain(&self.query.fields, is_wanted)?);
        }
        Ok(Some(answered))
    }
}

impl Request {
    fn last_key(&self) -> Option<&str> {
        self.entries.last().map(|(key, _)| key.as_str())
    }
}

/// Reads pages from `cursor` on, until the end or until `is_enough` says so of the number of rows.
fn ask(
    client: &Client,
    query: &EntityQuery,
    filter: &Filter,
    cursor: Cursor,
    is_enough: impl Fn(usize) -> bool,
) -> Result<Answer, crate::Error> {
    let (mut parts, mut next) = (Vec::new(), Some(cursor));
    while let Some(cursor) = next.take_if(|_| !is_enough(parts.iter().map(Rows::len).sum())) {
        let page = client.page(query, Some(filter), &cursor)?;
        parts.extend(page.parts);
        next = page.next;
    }
    Ok((parts, next))
}
