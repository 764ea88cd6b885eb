//! Filters and URLs, in each version's syntax.

use duebridge_http_client::URL_ESCAPED;
use jiff::SignedDuration;
use jiff::civil::date;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::values::ticks;
use crate::{Cell, EntityQuery, Field, Filter, Kind, Literal, Row, Version, read_decimal, read_timestamp};

/// API Management takes 7 KB.
pub(crate) const MAX_URL: usize = 7000;

const IN_VALUE: &AsciiSet =
    &URL_ESCAPED.remove(b',').remove(b'/').remove(b'(').remove(b')').remove(b':').remove(b'$');
/// For text that should be escaped already: only what no URL may hold.
const ILLEGAL: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// A `$filter` expression. `Text` can be joined to another by `and` as it is.
#[derive(Clone, PartialEq)]
pub(crate) enum Condition {
    Always,
    Never,
    Text(String),
}

impl Condition {
    pub(crate) fn of(filter: Option<&Filter>, version: Version) -> Self {
        let compare = |name: &str, operator: &str, value: &Literal| {
            Self::Text(format!("{name} {operator} {}", literal(value, version)))
        };
        let each = |filters: &[Filter]| filters.iter().map(|inner| Self::of(Some(inner), version)).collect();
        match filter {
            None => Self::Always,
            Some(Filter::Eq(name, value)) => compare(name, "eq", value),
            Some(Filter::Ne(name, value)) => compare(name, "ne", value),
            Some(Filter::Ge(name, value)) => compare(name, "ge", value),
            Some(Filter::Gt(name, value)) => compare(name, "gt", value),
            Some(Filter::Le(name, value)) => compare(name, "le", value),
            Some(Filter::Lt(name, value)) => compare(name, "lt", value),
            Some(Filter::And(filters)) => Self::all(each(filters)),
            Some(Filter::Or(filters)) => Self::any(each(filters)),
        }
    }

    /// The rows whose leading key fields are `key`.
    pub(crate) fn at(source: &EntityQuery, key: &[String]) -> Self {
        Self::all(
            key.iter().enumerate().map(|(at, value)| Self::key_field(source, at, "eq", value)).collect(),
        )
    }

    /// The rows that sort after all whose leading key fields are `key`.
    pub(crate) fn after(source: &EntityQuery, key: &[String]) -> Self {
        if key.is_empty() { Self::Always } else { Self::any(Self::steps_after(source, key)) }
    }

    /// [`after`](Self::after) in parts that need no `or`. The rows of the last part sort first.
    pub(crate) fn steps_after(source: &EntityQuery, key: &[String]) -> Vec<Self> {
        let step = |at: usize| Self::at(source, &key[..at]).and(&Self::key_field(source, at, "gt", &key[at]));
        (0..key.len()).map(step).collect()
    }

    pub(crate) fn key_field(source: &EntityQuery, at: usize, operator: &str, value: &str) -> Self {
        Self::Text(format!("{} {operator} {value}", source.fields[source.key[at]].name))
    }

    pub(crate) fn and(&self, other: &Self) -> Self {
        Self::all(vec![self.clone(), other.clone()])
    }

    fn all(parts: Vec<Self>) -> Self {
        match Self::texts(&parts)[..] {
            _ if parts.contains(&Self::Never) => Self::Never,
            [] => Self::Always,
            ref texts => Self::Text(texts.join(" and ")),
        }
    }

    pub(crate) fn any(parts: Vec<Self>) -> Self {
        // `and` binds tighter, but not in every service's hand-written parser.
        let enclosed =
            |text: &&str| if text.contains(" and ") { format!("({text})") } else { (*text).to_owned() };
        match Self::texts(&parts)[..] {
            _ if parts.contains(&Self::Always) => Self::Always,
            [] => Self::Never,
            [only] => Self::Text(only.to_owned()),
            ref texts => {
                Self::Text(format!("({})", texts.iter().map(enclosed).collect::<Vec<_>>().join(" or ")))
            }
        }
    }

    fn texts(parts: &[Self]) -> Vec<&str> {
        parts
            .iter()
            .filter_map(|part| if let Self::Text(text) = part { Some(text.as_str()) } else { None })
            .collect()
    }
}

fn literal(value: &Literal, version: Version) -> String {
    match (value, version) {
        (Literal::Text(text), _) => quoted(text),
        (Literal::Boolean(value), _) => value.to_string(),
        (Literal::Integer(value), _) => value.to_string(),
        (Literal::Decimal(value), Version::V2) => format!("{value}M"),
        (Literal::Decimal(value), Version::V4) => value.to_string(),
        (Literal::Null, _) => "null".to_owned(),
        (Literal::Date(day), Version::V2) => format!("datetime'{day}T00:00:00'"),
        (Literal::Date(day), Version::V4) => day.to_string(),
        (Literal::Timestamp(time), Version::V2) => format!("datetimeoffset'{time}'"),
        (Literal::Timestamp(time), Version::V4) => time.to_string(),
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A key field's value as a literal, padded as the service sent it.
pub(crate) fn key_literal(source: &EntityQuery, row: Row<'_>, field: usize) -> Option<String> {
    let text = row.text(field)?;
    let v2 = source.version == Version::V2;
    Some(match (&source.fields[field].kind, row.cell(field)) {
        (Kind::Decimal, _) => format!("{}{}", read_decimal(text).ok()??, if v2 { "M" } else { "" }),
        (_, Cell::Number(_) | Cell::Boolean(_)) => text.to_owned(),
        (Kind::Date | Kind::Timestamp, _) => match ticks(text) {
            Some((_, Some(_))) => literal(&Literal::Timestamp(read_timestamp(text).ok()??), source.version),
            Some((local, None)) => {
                let time =
                    date(1970, 1, 1).at(0, 0, 0, 0).checked_add(SignedDuration::from_millis(local)).ok()?;
                format!("datetime'{time}'")
            }
            None if read_timestamp(text).is_err() || text.contains(['[', ' ']) => return None,
            // A date that the service keeps as text.
            None if !text.contains('-') => quoted(text),
            None if v2 && text.contains('T') => format!("datetime'{text}'"),
            None if v2 => format!("datetime'{text}T00:00:00'"),
            None => text.to_owned(),
        },
        _ => quoted(text),
    })
}

/// Which rows one request asks for.
#[derive(Clone, Copy)]
pub(crate) enum Ask<'a> {
    Rows {
        condition: &'a Condition,
        sorted: bool,
        skip: u64,
        top: bool,
    },
    /// Whatever host and path it names, only its query is used.
    Link(&'a str),
}

/// The parts of a request for rows that may change between its attempts.
#[derive(Clone, Copy)]
pub(crate) struct Amount {
    pub(crate) page_size: usize,
    /// SAP is asked to count all rows that match.
    pub(crate) count: bool,
}

/// The configured base, to which every request goes.
pub(crate) struct Address {
    pub(crate) base: String,
    pub(crate) client: Option<String>,
}

impl Address {
    pub(crate) fn path(&self, source: &EntityQuery, leaf: &str) -> String {
        let parts = source.service.split('/').chain([leaf]).filter(|part| !part.is_empty());
        parts.fold(self.base.clone(), |url, part| format!("{url}/{}", utf8_percent_encode(part, ILLEGAL)))
    }

    pub(crate) fn metadata(&self, source: &EntityQuery) -> String {
        self.finish(self.path(source, "$metadata"), Vec::new())
    }

    pub(crate) fn rows(
        &self,
        source: &EntityQuery,
        ask: Ask<'_>,
        amount: Amount,
        records: &[String],
    ) -> String {
        let mut pairs = match ask {
            Ask::Link(link) => {
                let query = link.split_once('?').map_or("", |(_, query)| query);
                let pairs = query.split('&').filter(|pair| !pair.is_empty());
                pairs.map(|pair| utf8_percent_encode(pair, ILLEGAL).to_string()).collect()
            }
            Ask::Rows { condition, sorted, skip, top } => {
                let key =
                    || source.key.iter().map(|&field| source.fields[field].name.as_str()).collect::<Vec<_>>();
                let mut options = projection(&source.fields, source.version, "", records);
                options.extend(
                    Condition::texts(std::slice::from_ref(condition))
                        .iter()
                        .map(|&text| ("$filter", text.into())),
                );
                options.extend(sorted.then(|| ("$orderby", key().join(","))));
                options.extend(top.then(|| ("$top", amount.page_size.to_string())));
                options.extend(amount.count.then(|| match source.version {
                    Version::V2 => ("$inlinecount", "allpages".to_owned()),
                    Version::V4 => ("$count", "true".to_owned()),
                }));
                options.extend((skip > 0).then(|| ("$skip", skip.to_string())));
                options.iter().map(|(name, value)| pair(name, value)).collect::<Vec<_>>()
            }
        };
        // In V4 `$format` would override the `Accept` header, and with it the exact decimals.
        if source.version == Version::V2 && !pairs.iter().any(|pair| is_named(pair, "$format")) {
            pairs.push(pair("$format", "json"));
        }
        self.finish(self.path(source, &source.set), pairs)
    }

    fn finish(&self, path: String, mut pairs: Vec<String>) -> String {
        if let Some(client) = &self.client {
            pairs.retain(|pair| !is_named(pair, "sap-client"));
            pairs.push(pair("sap-client", client));
        }
        if pairs.is_empty() { path } else { format!("{path}?{}", pairs.join("&")) }
    }
}

fn pair(name: &str, value: &str) -> String {
    format!("{name}={}", utf8_percent_encode(value, IN_VALUE))
}

fn is_named(pair: &str, name: &str) -> bool {
    percent_decode_str(pair.split('=').next().unwrap_or(pair)).decode_utf8_lossy().eq_ignore_ascii_case(name)
}

/// `$select` and `$expand`: V2 lists paths, V4 nests options. `records` are the paths of complex properties,
/// which are selected whole and never expanded.
fn projection(
    fields: &[Field],
    version: Version,
    parent: &str,
    records: &[String],
) -> Vec<(&'static str, String)> {
    let (mut select, mut expand) = (Vec::new(), Vec::new());
    for Field { name, kind } in fields.iter().filter(|field| field.kind != Kind::Omitted) {
        let path = format!("{parent}/{name}");
        let options = match kind {
            Kind::Nested(inner) if !records.contains(&path) => projection(inner, version, &path, records),
            _ => {
                select.push(name.clone());
                continue;
            }
        };
        if options.is_empty() {
            select.extend((version == Version::V2).then(|| name.clone()));
            expand.push(name.clone());
        } else if version == Version::V4 {
            let options: Vec<_> = options.iter().map(|(option, value)| format!("{option}={value}")).collect();
            expand.push(format!("{name}({})", options.join(";")));
        } else {
            expand.push(name.clone());
            for (option, paths) in options {
                let list = if option == "$select" { &mut select } else { &mut expand };
                list.extend(paths.split(',').map(|path| format!("{name}/{path}")));
            }
        }
    }
    let options = [("$select", select.join(",")), ("$expand", expand.join(","))];
    options.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}
