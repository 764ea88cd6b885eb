//! Who may do what.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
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
    /// Empty for [`Actor::operator`].
    pub token_id: String,
    /// How events name it: the token's name, or else its id.
    pub name: String,
}

impl Actor {
    /// Somebody with access to the database itself, such as on the command line.
    pub fn operator() -> Self {
        Self { role: Role::Employee, handler: None, token_id: String::new(), name: "operator".into() }
    }

    /// Checks the role alone.
    pub(crate) fn may(&self, action: Action) -> Result<()> {
        if action.roles().contains(&self.role) {
            return Ok(());
        }
        let roles: Vec<&str> = action.roles().iter().map(|role| role.as_str()).collect();
        Err(Error::Forbidden(format!(
            "this needs the role {}, and the token has {}",
            roles.join(" or "),
            self.role
        )))
    }

    pub(crate) fn may_on(&self, action: Action, handler: &str) -> Result<()> {
        self.may(action)?;
        if self.role.is_bound() && self.handler.as_deref() != Some(handler) {
            let own = self.handler.as_deref().unwrap_or_default();
            return Err(Error::Forbidden(format!("this token is for the data handler `{own}` only")));
        }
        Ok(())
    }
}
