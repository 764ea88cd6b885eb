use duebridge_config::rules::one_line;
use duebridge_config::{Invalid, Status, check_id};
use jiff::Timestamp;
use serde::Serialize;

use super::events::{AUDIT, Change, Event, TokenMention};
use super::record::read_record;
use super::scope::scope_of;
use super::secret::{TOKEN_PREFIX, check_no_token, hash, random_hex};
use crate::db::{Database, Row, Sql, params};
use crate::error::{Error, Result};
use crate::{Action, Actor, Role};

const COLUMNS: &str = "id, role, handler, name, created_at, created_by, expires_at, revoked_at, projects";

#[derive(Debug, Clone)]
pub struct NewToken {
    pub role: Role,
    /// For a pipeline or collector. The handler may be created later.
    pub handler: Option<String>,
    /// Whose it is, for events and lists.
    pub name: Option<String>,
    pub expires_at: Option<Timestamp>,
    /// Limits an employee or viewer. None is all projects.
    pub projects: Option<Vec<String>>,
}

impl NewToken {
    pub fn new(role: Role, handler: Option<&str>) -> Self {
        Self { role, handler: handler.map(String::from), name: None, expires_at: None, projects: None }
    }
}

/// All that is kept of a token.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Token {
    /// Also the middle part of the token itself.
    pub id: String,
    pub role: Role,
    pub handler: Option<String>,
    pub name: Option<String>,
    pub created_at: Timestamp,
    pub created_by: String,
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub projects: Option<Vec<String>>,
}

/// Has no `Debug`: this is the one time that the secret is seen.
pub struct IssuedToken {
    pub secret: String,
    pub token: Token,
}

impl Token {
    pub fn is_valid(&self, now: Timestamp) -> bool {
        self.revoked_at.is_none() && self.expires_at.is_none_or(|end| now < end)
    }

    fn from_row(row: Row) -> Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            role: row.get::<String>(1)?.parse().map_err(|_| Error::Unauthorized)?,
            handler: row.get(2)?,
            name: row.get(3)?,
            created_at: row.time(4)?,
            created_by: row.get(5)?,
            expires_at: row.optional_time(6)?,
            revoked_at: row.optional_time(7)?,
            projects: row.get::<Option<String>>(8)?.map(|_| row.json(8)).transpose()?,
        })
    }

    pub(super) fn actor(self, sql: Sql) -> Result<Actor> {
        let Self { id, role, handler, name, projects, .. } = self;
        let scope = projects.map(|projects| scope_of(sql, projects)).transpose()?;
        Ok(Actor { role, handler, name: name.unwrap_or_else(|| id.clone()), token_id: id, scope })
    }

    /// In the audit log, and among its handler's events if that exists.
    fn record(
        &self,
        sql: Sql,
        actor: &Actor,
        at: Timestamp,
        change: fn(TokenMention) -> Change,
    ) -> Result<()> {
        let Self { id, role, handler, name, .. } = self.clone();
        let change = change(TokenMention { id, role: role.to_string(), name, data_handler_id: handler });
        if let Some(id) = &self.handler
            && sql.any("SELECT seq FROM control_handlers WHERE id = $1", params![id])?
        {
            Event::record(sql, id, actor, at, change.clone())?;
        }
        Event::record(sql, AUDIT, actor, at, change)
    }

    fn revoke(mut self, sql: Sql, actor: &Actor, now: Timestamp) -> Result<Self> {
        let update =
            "UPDATE control_tokens SET revoked_at = $2 WHERE id = $1 AND revoked_at IS NULL RETURNING seq";
        if sql.any(update, params![&self.id, now])? {
            self.record(sql, actor, now, |token| Change::TokenRevoked { token })?;
        }
        self.revoked_at.get_or_insert(now);
        Ok(self)
    }
}

pub(super) fn revoke_all_of(sql: Sql, actor: &Actor, handler: &str, now: Timestamp) -> Result<()> {
    let select = format!("SELECT {COLUMNS} FROM control_tokens WHERE handler = $1 ORDER BY seq");
    let tokens = sql.all(&select, params![handler], Token::from_row)?;
    tokens.into_iter().try_for_each(|token| token.revoke(sql, actor, now).map(drop))
}

pub(super) fn has_valid_token(sql: Sql, handler: &str, now: Timestamp) -> Result<bool> {
    let select = format!("SELECT {COLUMNS} FROM control_tokens WHERE handler = $1 AND revoked_at IS NULL");
    Ok(sql.all(&select, params![handler], Token::from_row)?.iter().any(|token| token.is_valid(now)))
}

fn may_change(actor: &Actor, handler: Option<&str>) -> Result<()> {
    handler.map_or_else(|| actor.may(Action::Edit), |id| actor.may_on(Action::Edit, id))
}

/// Finds a token by `hash` or `id`. An id is no secret: take it only from a stored session.
pub(super) fn valid_token(sql: Sql, column: &str, value: &str, now: Timestamp) -> Result<Token> {
    let select = format!("SELECT {COLUMNS} FROM control_tokens WHERE {column} = $1");
    let token = sql.one(&select, params![value], Token::from_row)?;
    token.filter(|token| token.is_valid(now)).ok_or(Error::Unauthorized)
}

/// Issues, checks and revokes tokens.
pub struct Tokens {
    pub(super) db: Database,
}

impl Tokens {
    pub fn authenticate(&self, secret: &str) -> Result<Actor> {
        self.db.read(|sql| valid_token(sql, "hash", &hash(secret), self.db.now())?.actor(sql))
    }

    pub fn issue(&self, actor: &Actor, new: NewToken) -> Result<IssuedToken> {
        self.issue_from(actor, new, &random_hex(32)?)
    }

    /// `seed` must be secret and random. The same one gives the same token, so a form that is sent twice issues one.
    pub(crate) fn issue_from(&self, actor: &Actor, new: NewToken, seed: &str) -> Result<IssuedToken> {
        may_change(actor, new.handler.as_deref())?;
        let NewToken { role, handler, name, expires_at, projects } = new;
        let now = self.db.now();
        let mut faults = Invalid::default();
        faults.check(
            "handler",
            match (&handler, role.is_bound()) {
                (Some(id), true) => check_id(id),
                (None, false) => Ok(()),
                (None, true) => Err(format!("is required: a {role}'s token is for one data handler")),
                (Some(_), false) => {
                    Err(format!("must be left out: the role {role} covers all data handlers"))
                }
            },
        );
        let plain =
            |name: &String| (1..=100).contains(&name.chars().count()) && !name.contains(char::is_control);
        faults.require(name.iter().all(plain), "name", "must be one line of 1 to 100 characters");
        faults.require(expires_at.is_none_or(|end| end > now), "expires_at", "must be in the future");
        faults.check("name", name.as_deref().map_or(Ok(()), check_no_token));
        if let Some(projects) = &projects {
            faults.require(
                !role.is_bound(),
                "projects",
                "must be left out: the token is for one data handler",
            );
            faults.require((1..=200).contains(&projects.len()), "projects", "must be 1 to 200 projects");
            faults.check(
                "projects",
                projects.iter().try_for_each(|it| one_line(it, 200).and(check_no_token(it))),
            );
        }
        faults.into_result()?;

        let id = format!("{:.12}", hash(&format!("id {seed}")));
        let secret = format!("{TOKEN_PREFIX}{id}_{}", hash(&format!("secret {seed}")));
        let insert = format!(
            "INSERT INTO control_tokens ({COLUMNS}, hash) VALUES ($1, $2, $3, $4, $5, $6, $7, NULL, $8, $9) \
             ON CONFLICT DO NOTHING RETURNING seq"
        );
        let hash = hash(&secret);
        let projects = projects.as_ref().map(serde_json::to_string).transpose()?;
        let (handler, name) = (handler.as_deref(), name.as_deref());
        let values = params![
            &id,
            role.as_str(),
            handler,
            name,
            now,
            &actor.name,
            expires_at,
            projects.as_deref(),
            &hash
        ];
        let token = self.db.write(|sql| {
            if let Some(id) = handler {
                // A retirement that is under way must not miss this token.
                let exists =
                    sql.any(&sql.locking("SELECT seq FROM control_handlers WHERE id = $1"), params![id])?;
                if exists && read_record(sql, id)?.status == Some(Status::Retired) {
                    return Err(Error::Retired);
                }
            }
            let is_new = sql.any(&insert, values)?;
            let token = valid_token(sql, "hash", &hash, now)?;
            if is_new {
                token.record(sql, actor, now, |token| Change::TokenIssued { token })?;
            }
            Ok(token)
        })?;
        Ok(IssuedToken { secret, token })
    }

    /// Newest first, with the expired and revoked ones: all, or one handler's.
    pub fn list(&self, actor: &Actor, handler: Option<&str>) -> Result<Vec<Token>> {
        actor.may(Action::Read)?;
        let select = format!(
            "SELECT {COLUMNS} FROM control_tokens WHERE $1 IS NULL OR handler = $1 ORDER BY seq DESC"
        );
        let mut tokens = self.db.read(|sql| sql.all(&select, params![handler], Token::from_row))?;
        tokens.retain(|token| actor.sees(token.handler.as_deref().unwrap_or_default()));
        Ok(tokens)
    }

    /// Takes the token's id or the token itself, and holds from the next request on.
    pub fn revoke(&self, actor: &Actor, id: &str) -> Result<Token> {
        actor.has_role_for(Action::Edit)?;
        let select = format!("SELECT {COLUMNS} FROM control_tokens WHERE id = $1 OR hash = $2");
        let token = self.db.write(|sql| {
            let token = sql.one(&select, params![id, &hash(id)], Token::from_row)?.ok_or_else(|| {
                Error::NotFound("there is no such token; `duebridge token list` shows their ids".into())
            })?;
            may_change(actor, token.handler.as_deref())?;
            token.revoke(sql, actor, self.db.now())
        })?;
        // Its handler is looked at again. That is a transaction of its own, since others lock a handler first.
        let update = "UPDATE control_handlers SET check_at = $1 WHERE id = $2";
        self.db.write(|sql| sql.run(update, params![self.db.now(), token.handler.as_deref()]))?;
        Ok(token)
    }
}
