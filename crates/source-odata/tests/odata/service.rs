//! A small OData service over rows of `Doc`, `Item` and `Value`, with the habits of real ones.

use duebridge_source_odata::{EntityQuery, Paging, Version};
use serde_json::json;

use crate::rig::{Reply, Rig, Seen, ok, status, text, things};

pub type Table = Vec<[String; 3]>;
const FIELDS: [&str; 3] = ["Doc", "Item", "Value"];
pub const MODES: [Paging; 3] = [Paging::Key, Paging::Skip, Paging::Link];

#[derive(Clone, Default)]
pub struct Service {
    pub rows: Table,
    pub cap: Option<usize>,
    pub links: bool,
    pub ignores: &'static [&'static str],
    pub refuses: &'static [&'static str],
    /// It answers `$count`.
    pub counts: bool,
    pub refuses_mixed_or: bool,
    /// It drops the documents' zeros in replies, and does not add them in a filter.
    pub drops_zeros: bool,
    /// Any reply that would hold this document is a 500.
    pub fails_on: Option<&'static str>,
}

pub fn items(paging: Paging, group: usize) -> EntityQuery {
    EntityQuery { key: vec![0, 1], paging, group, ..things(Version::V4, FIELDS.map(text).into()) }
}

pub fn document(number: usize, items: usize, value: &str) -> Table {
    (0..items).map(|item| [format!("{number:05}"), format!("{item:03}"), value.into()]).collect()
}

/// Documents with these numbers of items.
pub fn table(sizes: impl IntoIterator<Item = usize>) -> Table {
    sizes.into_iter().enumerate().flat_map(|(number, items)| document(number, items, "v")).collect()
}

impl Service {
    pub fn rig(self, page_size: usize) -> Rig {
        self.changing(page_size, |_, _| {})
    }

    /// `change` runs before each request, and is told its number from 0.
    pub fn changing(
        mut self,
        page_size: usize,
        mut change: impl FnMut(usize, &mut Table) + Send + 'static,
    ) -> Rig {
        let mut requests = 0..;
        Rig::new(page_size, move |seen| {
            change(requests.next().unwrap(), &mut self.rows);
            self.answer(seen)
        })
    }

    pub fn answer(&self, seen: &Seen) -> Reply {
        let text = seen.option("$filter").unwrap_or_default();
        let is_mixed = text.contains(" or ") && FIELDS.iter().filter(|name| text.contains(*name)).count() > 1;
        if self.refuses.iter().any(|name| seen.option(name).is_some()) || (self.refuses_mixed_or && is_mixed)
        {
            return status(400, r#"{"error":{"code":"NO","message":"not supported"}}"#);
        }
        let option = |name| seen.option(name).filter(|_| !self.ignores.contains(&name));
        let number = |name| option(name).map(|value| value.parse::<usize>().unwrap());
        let filter = option("$filter").map(|filter| filter.replace('(', "( ").replace(')', " )"));
        let tokens: Option<Vec<_>> = filter.as_ref().map(|filter| filter.split(' ').collect());
        let passes = |row: &&[String; 3]| tokens.as_ref().is_none_or(|tokens| any(&mut &tokens[..], row));
        let mut rows: Vec<_> = self.rows.iter().filter(passes).collect();
        if option("$orderby").is_some() {
            rows.sort();
        }
        let skip = number("$skiptoken").or(number("$skip")).unwrap_or(0);
        let wanted: Vec<_> = rows.iter().skip(skip).take(number("$top").unwrap_or(usize::MAX)).collect();
        let sent = &wanted[..wanted.len().min(self.cap.unwrap_or(usize::MAX))];
        if sent.iter().any(|row| Some(&*row[0]) == self.fails_on) {
            return status(500, r#"{"error":{"code":"CX_SY_CONVERSION","message":"dump"}}"#);
        }
        let zeros: &[char] = if self.drops_zeros { &['0'] } else { &[] };
        let value: Vec<_> = sent
            .iter()
            .map(|row| json!({"Doc": row[0].trim_start_matches(zeros), "Item": row[1], "Value": row[2]}))
            .collect();
        let mut body = json!({ "value": value });
        if self.counts && option("$count").is_some() {
            body["@odata.count"] = rows.len().to_string().into();
        }
        if self.links && sent.len() < wanted.len() {
            let kept =
                seen.url.split_once('?').unwrap().1.split('&').filter(|pair| !pair.starts_with("$skip"));
            let kept = kept.collect::<Vec<_>>().join("&");
            body["@odata.nextLink"] = format!("Things?{kept}&$skiptoken={}", skip + sent.len()).into();
        }
        ok(&body.to_string())
    }
}

fn any(tokens: &mut &[&str], row: &[String; 3]) -> bool {
    let (mut any, mut all) = (false, true);
    loop {
        all &= match *tokens.split_off_first().unwrap() {
            "(" => self::any(tokens, row),
            name => {
                let value = row[FIELDS.iter().position(|field| *field == name).unwrap()].as_str();
                match tokens.split_off(..2).unwrap() {
                    ["eq", literal] => value == literal.trim_matches('\''),
                    ["gt", literal] => value > literal.trim_matches('\''),
                    ["ge", literal] => value >= literal.trim_matches('\''),
                    ["le", literal] => value <= literal.trim_matches('\''),
                    other => panic!("{other:?}"),
                }
            }
        };
        match tokens.split_off_first() {
            Some(&"and") => {}
            Some(&"or") => (any, all) = (any || all, true),
            _ => return any || all,
        }
    }
}
