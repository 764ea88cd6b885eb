//! Who may do what.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Employee,
    Viewer,
    Pipeline,
    Collector,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Employee, Self::Viewer, Self::Pipeline, Self::Collector];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Employee => "employee",
            Self::Viewer => "viewer",
            Self::Pipeline => "pipeline",
            Self::Collector => "collector",
        }
    }

    /// Whether its tokens belong to one data handler.
    pub(crate) fn is_bound(self) -> bool {
        matches!(self, Self::Pipeline | Self::Collector)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|role| role.as_str() == name)
            .ok_or("use employee, viewer, pipeline or collector")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Read,
    Edit,
    ReadDesiredState,
    SetStatus,
    ReadMapping,
    Report,
    Heartbeat,
}

impl Action {
    fn roles(self) -> &'static [Role] {
        use Role::{Collector, Employee, Pipeline, Viewer};
        match self {
            Self::Read => &[Employee, Viewer],
            Self::Edit => &[Employee],
            Self::ReadDesiredState => &[Employee, Viewer, Pipeline],
            Self::SetStatus => &[Employee, Pipeline],
            Self::ReadMapping => &[Employee, Viewer, Collector],
            Self::Report => &[Collector],
            Self::Heartbeat => &[Pipeline, Collector],
        }
    }
}

/// Whoever makes a call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Actor {
    pub role: Role,
    /// The data handler of a pipeline or collector.
    pub handler: Option<String>,
    /// Empty for [`Actor::operator`], and for somebody who has signed in by OpenID Connect.
    pub token_id: String,
    /// How events name it: the token's name, or else its id.
    pub name: String,
    /// Set for an employee or viewer who is limited to projects.
    pub(crate) scope: Option<Scope>,
}

/// Some projects, and the data handlers that were in them when the call began.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Scope {
    pub projects: Vec<String>,
    pub handlers: BTreeSet<String>,
}

impl Scope {
    pub(crate) fn covers(&self, project: Option<&str>) -> bool {
        project.is_some_and(|project| self.projects.iter().any(|own| own == project.trim()))
    }

    fn refusal(&self, what: &str) -> Error {
        Error::Forbidden(format!(
            "{what}, and you are limited to `{}`; ask a colleague who has all projects",
            self.projects.join("`, `")
        ))
    }
}

impl Actor {
    /// Somebody with access to the database itself, such as on the command line.
    pub fn operator() -> Self {
        Self {
            role: Role::Employee,
            handler: None,
            token_id: String::new(),
            name: "operator".into(),
            scope: None,
        }
    }

    /// For what belongs to no single handler, such as variants. Somebody who is limited to projects can only read it.
    pub(crate) fn may(&self, action: Action) -> Result<()> {
        self.has_role_for(action)?;
        if action == Action::Read { Ok(()) } else { self.has_all_projects() }
    }

    pub(crate) fn has_all_projects(&self) -> Result<()> {
        self.scope.as_ref().map_or(Ok(()), |scope| Err(scope.refusal("this concerns every project")))
    }

    /// Whether a list may show this handler.
    pub(crate) fn sees(&self, handler: &str) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope.handlers.contains(handler))
    }

    pub(crate) fn has_role_for(&self, action: Action) -> Result<()> {
        if action.roles().contains(&self.role) {
            return Ok(());
        }
        let roles: Vec<&str> = action.roles().iter().map(|role| role.as_str()).collect();
        Err(Error::Forbidden(format!(
            "this needs the role {}, and yours is {}",
            roles.join(" or "),
            self.role
        )))
    }

    pub(crate) fn may_on(&self, action: Action, handler: &str) -> Result<()> {
        self.has_role_for(action)?;
        if let Some(scope) = self.scope.as_ref().filter(|_| !self.sees(handler)) {
            return Err(scope.refusal("this data handler is not in your projects"));
        }
        if self.role.is_bound() && self.handler.as_deref() != Some(handler) {
            let own = self.handler.as_deref().unwrap_or_default();
            return Err(Error::Forbidden(format!("this token is for the data handler `{own}` only")));
        }
        Ok(())
    }
}
