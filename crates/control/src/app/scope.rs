use serde::Deserialize;

use crate::access::Scope;
use crate::db::Sql;
use crate::error::Result;

#[derive(Deserialize)]
struct Membership {
    id: String,
    project: Option<String>,
}

pub(super) fn scope_of(sql: Sql, projects: Vec<String>) -> Result<Scope> {
    let all: Vec<Membership> = sql.all("SELECT record FROM control_handlers", &[], |row| row.json(0))?;
    let mut scope = Scope { projects, handlers: Default::default() };
    let own = all.into_iter().filter(|handler| scope.covers(handler.project.as_deref()));
    scope.handlers = own.map(|handler| handler.id).collect();
    Ok(scope)
}
