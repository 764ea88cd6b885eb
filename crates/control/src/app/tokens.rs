use duebridge_config::{Invalid, check_id};
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use serde::Serialize;

use super::{App, random_hex};
use crate::db::{Row, params};
use crate::error::{Error, Result};
use crate::{Action, Actor, Role};

const COLUMNS: &str = "id, role, handler, name, created_at, created_by, expires_at, revoked_at";

#[derive(Debug, Clone)]
pub struct NewToken {
    pub role: Role,
    /// For a pipeline or collector. The handler may be created later.
    pub handler: Option<String>,
    /// Whose it is, for events and lists.
    pub name: Option<String>,
    pub expires_at: Option<Timestamp>,
}

impl NewToken {
    pub fn new(role: Role, handler: Option<&str>) -> Self {
        Self { role, handler: handler.map(String::from), name: None, expires_at: None }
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

    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.text(0).into(),
            role: row.text(1).parse().map_err(|_| Error::Unauthorized)?,
            handler: row.optional_text(2).map(String::from),
            name: row.optional_text(3).map(String::from),
            created_at: row.time(4),
            created_by: row.text(5).into(),
            expires_at: row.optional_time(6),
            revoked_at: row.optional_time(7),
        })
    }
}

/// A token is 256 random bits, so a fast hash without salt is enough.
pub(super) fn hash(secret: &str) -> String {
    hex::encode(digest(&SHA256, secret.as_bytes()))
}

impl App {
    pub fn authenticate(&self, secret: &str) -> Result<Actor> {
        self.actor_where("hash", &hash(secret))
    }

    /// The actor of a session that began with this token, while the token is valid.
    /// An id is no secret: take it only from a stored session.
    pub(super) fn actor_of_token(&self, token_id: &str) -> Result<Actor> {
        self.actor_where("id", token_id)
    }

    fn actor_where(&self, column: &str, value: &str) -> Result<Actor> {
        let select = format!("SELECT {COLUMNS} FROM control_tokens WHERE {column} = $1");
        let token = Token::from_row(
            &self.db.read(|sql| sql.one(&select, params![value]))?.ok_or(Error::Unauthorized)?,
        )?;
        if !token.is_valid(self.now()) {
            return Err(Error::Unauthorized);
        }
        let Token { id, role, handler, name, .. } = token;
        Ok(Actor { role, handler, name: name.unwrap_or_else(|| id.clone()), token_id: id })
    }

    pub fn issue_token(&self, actor: &Actor, new: NewToken) -> Result<IssuedToken> {
        actor.may(Action::Edit)?;
        let (NewToken { role, handler, name, expires_at }, now) = (new, self.now());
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
        faults.into_result()?;

        let id = random_hex(6)?;
        let secret = format!("dbt_{id}_{}", random_hex(32)?);
        let insert = format!(
            "INSERT INTO control_tokens ({COLUMNS}, hash) VALUES ($1, $2, $3, $4, $5, $6, $7, NULL, $8)"
        );
        let hash = hash(&secret);
        let values = params![
            &id,
            role.as_str(),
            handler.as_deref(),
            name.as_deref(),
            now,
            &actor.name,
            expires_at,
            &hash
        ];
        self.db.write(|sql| sql.query(&insert, values))?;
        let created_by = actor.name.clone();
        let token =
            Token { id, role, handler, name, created_at: now, created_by, expires_at, revoked_at: None };
        Ok(IssuedToken { secret, token })
    }

    /// Newest first, with the expired and revoked ones: all, or one handler's.
    pub fn tokens(&self, actor: &Actor, handler: Option<&str>) -> Result<Vec<Token>> {
        actor.may(Action::Read)?;
        let select = format!(
            "SELECT {COLUMNS} FROM control_tokens WHERE $1 IS NULL OR handler = $1 ORDER BY seq DESC"
        );
        self.db.read(|sql| sql.query(&select, params![handler]))?.iter().map(Token::from_row).collect()
    }

    /// Takes the token's id or the token itself, and holds from the next request on.
    pub fn revoke_token(&self, actor: &Actor, id: &str) -> Result<Token> {
        actor.may(Action::Edit)?;
        let update = format!(
            "UPDATE control_tokens SET revoked_at = COALESCE(revoked_at, $3) WHERE id = $1 OR hash = $2 RETURNING {COLUMNS}"
        );
        let row = self.db.write(|sql| sql.one(&update, params![id, &hash(id), self.now()]))?;
        let unknown =
            || Error::NotFound("there is no such token; `duebridge token list` shows their ids".into());
        Token::from_row(&row.ok_or_else(unknown)?)
    }
}
