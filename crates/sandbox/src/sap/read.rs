//! Answers one read of an entity set.

use super::gateway::Refusal;
use super::options::{Links, SapOptions};
use super::query::{Query, Scope};
use super::render::{BACK_END, Renderer};
use super::scan::{key_of, matching};
use super::schema::{Row, Service};
use crate::http::{Reply, Request, unescape};
use crate::utility::Utility;
use crate::utility::records::{ItemId, SubItem};

/// The reply, and how many rows it holds. `resource` is the path below the service.
pub(super) fn read(
    request: &Request<'_>,
    service: &Service,
    resource: &str,
    options: &SapOptions,
    utility: &Utility,
) -> Result<(Reply, usize), Refusal> {
    let scope = Scope { version: service.version, entity: service.entity, options };
    let not_found = || Refusal::new(404, format!("Resource not found for the segment '{resource}'"));
    let rest = resource.strip_prefix(options.set_name(service.entity)).ok_or_else(not_found)?;
    let key = rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    if key.is_none() && !rest.is_empty() && rest != "/$count" {
        return Err(not_found());
    }
    let query = Query::parse(request, scope, key)?;
    let quirks = scope.quirks();
    if quirks.refuses_count && (query.count || rest == "/$count") {
        return Err(Refusal::bad("This entity set cannot be counted"));
    }
    let twin = quirks.twin.as_ref().and_then(|twin| {
        let (id, item) = utility.document(twin.document).next()?;
        Some((*id, SubItem { units: twin.units.unwrap_or(item.subs[0].units), ..item.subs[0].clone() }))
    });
    let twin = twin.as_ref();
    let count = || served(&query, None, scope, utility, twin).count();
    if rest == "/$count" {
        return Ok((Reply::new(200, "text/plain", count().to_string()), 0));
    }

    let size = query.top.unwrap_or(usize::MAX).min(options.page_cap);
    let mut found = served(&query, query.after.as_deref(), scope, utility, twin).skip(query.skip);
    let rows: Vec<Row<'_>> = found.by_ref().take(size).collect();
    if let Some(failing) = quirks.failing_document
        && rows.iter().any(|row| key_of(*row, scope)[0].parse() == Ok(failing))
    {
        return Err(Refusal::new(500, "An exception was raised while the reply was built"));
    }
    let mut renderer =
        Renderer { service, options, exact: query.exact, drops_zeros: quirks.drops_zeros, out: Vec::new() };
    let written = if key.is_some() {
        renderer.single(*rows.first().ok_or_else(not_found)?, &query.projection)
    } else {
        let capped = options.links != Links::None && query.top != Some(size) && found.next().is_some();
        let next = rows.last().filter(|_| capped).map(|last| {
            next_link(request, service, scope, &key_of(*last, scope), query.top.map(|top| top - size))
        });
        renderer.page(&rows, &query.projection, query.count.then(count), next.as_deref())
    };
    written.map_err(|error| Refusal::new(500, error.to_string()))?;
    Ok((Reply::new(200, "application/json; charset=utf-8", renderer.out), rows.len()))
}

/// The matching rows from past the key `after`, as the service's quirks leave them.
fn served<'a>(
    query: &'a Query,
    after: Option<&'a [String]>,
    scope: Scope<'a>,
    utility: &'a Utility,
    twin: Option<&'a (ItemId, SubItem)>,
) -> impl Iterator<Item = Row<'a>> {
    let rows: Box<dyn Iterator<Item = Row<'a>>> = if scope.quirks().ignores_orderby {
        let mut rows: Vec<Row<'a>> = matching(query, None, scope, utility).collect();
        let document = |row: &Row<'_>| key_of(*row, scope).swap_remove(0);
        let ends = [rows.first().map(document), rows.last().map(document)];
        let place = |key: &[String]| {
            (ends.iter().position(|end| end.as_ref() == key.first()).unwrap_or(ends.len()), key.to_vec())
        };
        rows.sort_by_cached_key(|row| place(&key_of(*row, scope)));
        rows.retain(|row| after.is_none_or(|after| place(&key_of(*row, scope)) > place(after)));
        Box::new(rows.into_iter())
    } else {
        Box::new(matching(query, after, scope, utility))
    };
    rows.flat_map(move |row| {
        let second = match (row, twin) {
            (Row::Item(id, item, 0, _), Some((twin_id, sub))) if id == *twin_id => {
                Some(Row::Item(id, item, 0, sub))
            }
            _ => None,
        };
        std::iter::once(row).chain(second)
    })
}

/// Repeats the request's other parameters as they came, `sap-client` among them.
fn next_link(
    request: &Request<'_>,
    service: &Service,
    scope: Scope<'_>,
    last: &[String],
    top: Option<usize>,
) -> String {
    let is_paging = |pair: &str| {
        let name = unescape(pair.split_once('=').map_or(pair, |(name, _)| name));
        matches!(name.as_str(), "" | "$top" | "$skip" | "$skiptoken")
    };
    let mut pairs: Vec<String> =
        request.query.split('&').filter(|pair| !is_paging(pair)).map(str::to_owned).collect();
    pairs.extend(top.map(|top| format!("$top={top}")));
    pairs.push(format!("$skiptoken={}", last.join("_")));
    let base = if scope.options.links == Links::BackEnd {
        format!("{BACK_END}{}/", service.path)
    } else {
        String::new()
    };
    format!("{base}{}?{}", scope.options.set_name(service.entity), pairs.join("&"))
}
