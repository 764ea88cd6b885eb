//! Answers one read of an entity set.

use super::gateway::Refusal;
use super::options::{Links, SapOptions};
use super::query::{Query, Scope};
use super::render::{BACK_END, Renderer};
use super::scan::{key_of, matching};
use super::schema::{Row, Service};
use crate::http::{Reply, Request, unescape};
use crate::utility::Utility;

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
    let count = || matching(&query, None, scope, utility).count();
    if rest == "/$count" {
        return Ok((Reply::new(200, "text/plain", count().to_string()), 0));
    }

    let size = query.top.unwrap_or(usize::MAX).min(options.page_cap);
    let mut found = matching(&query, query.after.as_deref(), scope, utility).skip(query.skip);
    let rows: Vec<Row<'_>> = found.by_ref().take(size).collect();
    let mut renderer = Renderer { service, options, exact: query.exact, out: Vec::new() };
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

/// Repeats the request's other parameters as they came, `sap-client` among them.
fn next_link(
    request: &Request<'_>,
    service: &Service,
    scope: Scope<'_>,
    last: &[u64],
    top: Option<usize>,
) -> String {
    let is_paging = |pair: &str| {
        let name = unescape(pair.split_once('=').map_or(pair, |(name, _)| name));
        matches!(name.as_str(), "" | "$top" | "$skip" | "$skiptoken")
    };
    let mut pairs: Vec<String> =
        request.query.split('&').filter(|pair| !is_paging(pair)).map(str::to_owned).collect();
    pairs.extend(top.map(|top| format!("$top={top}")));
    pairs.push(format!("$skiptoken={}", last.iter().map(u64::to_string).collect::<Vec<_>>().join("-")));
    let base = if scope.options.links == Links::BackEnd {
        format!("{BACK_END}{}/", service.path)
    } else {
        String::new()
    };
    format!("{base}{}?{}", scope.options.set_name(service.entity), pairs.join("&"))
}
