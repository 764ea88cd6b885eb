//! The query options of one read.

use std::collections::BTreeMap;

use super::filter::{Filter, Operator};
use super::gateway::Refusal;
use super::literal::Literal;
use super::options::{Paging, SapOptions};
use super::projection::Projection;
use super::quirks::Quirks;
use super::schema::{Entity, Property, Version};
use crate::http::Request;

/// The names that a query may use.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub version: Version,
    pub entity: &'static Entity,
    pub options: &'a SapOptions,
}

impl<'a> Scope<'a> {
    pub fn quirks(self) -> &'a Quirks {
        self.options.quirks.of(self.entity.set)
    }

    pub fn property(self, name: &str) -> Result<&'static Property, Refusal> {
        let found =
            self.options.properties(self.entity).find(|property| self.options.field_name(property) == name);
        found.ok_or_else(|| self.unknown("Property", name))
    }

    pub fn navigation(self, name: &str) -> Result<(&'static str, &'static Entity), Refusal> {
        let found = self.entity.navigations.iter().find(|(known, _)| *known == name);
        found.copied().ok_or_else(|| self.unknown("Navigation property", name))
    }

    fn unknown(self, what: &str, name: &str) -> Refusal {
        Refusal::bad(format!(
            "{what} '{name}' not found in type '{}Type'",
            self.options.set_name(self.entity)
        ))
    }
}

pub(super) struct Query {
    pub filter: Filter,
    pub projection: Projection,
    pub top: Option<usize>,
    pub skip: usize,
    /// The key of the last row of the page before.
    pub after: Option<Vec<String>>,
    pub count: bool,
    /// Decimals go as strings.
    pub exact: bool,
}

impl Query {
    /// `key` is what stands in brackets after the entity set.
    pub fn parse(request: &Request<'_>, scope: Scope<'_>, key: Option<&str>) -> Result<Self, Refusal> {
        let mut given = BTreeMap::new();
        for (name, value) in request.parameters() {
            if given.insert(name.clone(), value).is_some() {
                return Err(Refusal::bad(format!("The query option {name} is given more than once")));
            }
        }
        let mut take = |name: &str| given.remove(name);
        let format =
            take("$format").unwrap_or_else(|| request.header("accept").unwrap_or_default().to_owned());
        let open_to_json = scope.version == Version::V4 && (format.is_empty() || format.contains("*/*"));
        if !format.contains("json") && !open_to_json && !request.path.ends_with("count") {
            return Err(Refusal::new(406, "Ask for JSON, with $format=json or the Accept header"));
        }
        if let Some(order) = take("$orderby") {
            check_order(&order, scope)?;
        }
        let (select, expand) = (take("$select"), take("$expand"));
        let (projection, count) = match scope.version {
            Version::V2 => (
                Projection::v2(scope, select.as_deref(), expand.as_deref())?,
                switch("$inlinecount", take("$inlinecount"), "allpages", "none")?,
            ),
            Version::V4 => (
                Projection::v4(scope, select.as_deref(), expand.as_deref())?,
                switch("$count", take("$count"), "true", "false")?,
            ),
        };
        let filter = match key {
            Some(key) => key_filter(key, scope)?,
            None => {
                take("$filter").map_or(Ok(Filter::All(Vec::new())), |text| Filter::parse(&text, scope))?
            }
        };
        let after: Option<Vec<String>> =
            take("$skiptoken").map(|token| token.split('_').map(str::to_owned).collect());
        if after.as_ref().is_some_and(|key| key.len() != scope.entity.key_fields) {
            return Err(Refusal::bad("Invalid $skiptoken: send it as the next link gave it"));
        }
        let mut query = Self {
            filter,
            projection,
            top: row_count("$top", take("$top"))?,
            skip: row_count("$skip", take("$skip"))?.unwrap_or(0),
            after,
            count,
            exact: scope.version == Version::V2
                || [format.as_str(), request.header("accept").unwrap_or_default()]
                    .iter()
                    .any(|asked| asked.to_ascii_lowercase().contains("ieee754compatible=true")),
        };
        if let Some(name) = given.keys().find(|name| name.starts_with('$')) {
            return Err(Refusal::bad(format!("The query option {name} is not supported here")));
        }
        if scope.options.paging == Paging::Ignored && key.is_none() {
            (query.filter, query.skip, query.after) = (Filter::All(Vec::new()), 0, None);
        }
        Ok(query)
    }
}

fn row_count(name: &str, value: Option<String>) -> Result<Option<usize>, Refusal> {
    let parse = |value: String| value.parse().map_err(|_| Refusal::bad(format!("Invalid {name}: `{value}`")));
    value.map(parse).transpose()
}

fn switch(name: &str, value: Option<String>, on: &str, off: &str) -> Result<bool, Refusal> {
    match value {
        Some(value) if value != on && value != off => {
            Err(Refusal::bad(format!("{name} takes {on} or {off}")))
        }
        value => Ok(value.as_deref() == Some(on)),
    }
}

/// Rows are stored in key order, and that is the only order on offer.
fn check_order(order: &str, scope: Scope<'_>) -> Result<(), Refusal> {
    if scope.options.paging == Paging::NoKeyset {
        return Err(Refusal::bad("This entity set cannot be sorted"));
    }
    for (position, term) in order.split(',').map(str::trim).enumerate() {
        let (name, direction) = term.split_once(' ').unwrap_or((term, "asc"));
        let property = scope.property(name)?;
        if direction != "asc" || scope.entity.key().get(position).is_none_or(|key| key.name != property.name)
        {
            return Err(Refusal::bad(format!(
                "Cannot sort by `{term}`: only by the key fields, in order, ascending"
            )));
        }
    }
    Ok(())
}

fn key_filter(predicate: &str, scope: Scope<'_>) -> Result<Filter, Refusal> {
    let (key, parts) = (scope.entity.key(), split_outside_brackets(predicate, ','));
    let compare = |property: &'static Property| {
        let name = scope.options.field_name(property);
        let named = parts.iter().find_map(|part| part.strip_prefix(name)?.strip_prefix('='));
        let token = named.or((key.len() == 1).then_some(predicate)).filter(|_| parts.len() == key.len());
        let token = token.ok_or_else(|| Refusal::bad("Invalid key predicate: name each key field once"))?;
        Ok(Filter::Compare(
            property,
            Operator::Eq,
            Literal::parse(token, name, property.kind, scope.version)?,
        ))
    };
    key.iter().map(compare).collect::<Result<_, _>>().map(Filter::All)
}

pub(super) fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let (mut depth, mut quoted) = (0_i32, false);
    text.split(|c| {
        quoted ^= c == '\'';
        if !quoted {
            depth += i32::from(c == '(') - i32::from(c == ')');
        }
        c == separator && depth == 0 && !quoted
    })
    .map(str::trim)
    .collect()
}
