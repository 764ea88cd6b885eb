use duebridge_config::{Invalid, check_id};
use jiff::Timestamp;
use serde::Serialize;

use super::secret::{hash, random_hex};
use crate::db::{Database, Row, Sql, params};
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
        })
    }

    pub(super) fn actor(self) -> Actor {
        let Self { id, role, handler, name, .. } = self;
        Actor { role, handler, name: name.unwrap_or_else(|| id.clone()), token_id: id }
    }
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
        self.db.read(|sql| valid_token(sql, "hash", &hash(secret), self.db.now())).map(Token::actor)
    }

    pub fn issue(&self, actor: &Actor, new: NewToken) -> Result<IssuedToken> {
        actor.may(Action::Edit)?;
        let NewToken { role, handler, name, expires_at } = new;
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
        self.db.write(|sql| sql.run(&insert, values))?;
        let created_by = actor.name.clone();
        let token =
            Token { id, role, handler, name, created_at: now, created_by, expires_at, revoked_at: None };
        Ok(IssuedToken { secret, token })
    }

    /// Newest first, with the expired and revoked ones: all, or one handler's.
    pub fn list(&self, actor: &Actor, handler: Option<&str>) -> Result<Vec<Token>> {
        actor.may(Action::Read)?;
        let select = format!(
            "SELECT {COLUMNS} FROM control_tokens WHERE $1 IS NULL OR handler = $1 ORDER BY seq DESC"
        );
        self.db.read(|sql| sql.all(&select, params![handler], Token::from_row))
    }

    /// Takes the token's id or the token itself, and holds from the next request on.
    pub fn revoke(&self, actor: &Actor, id: &str) -> Result<Token> {
        actor.may(Action::Edit)?;
        let update = format!(
            "UPDATE control_tokens SET revoked_at = COALESCE(revoked_at, $3) WHERE id = $1 OR hash = $2 RETURNING {COLUMNS}"
        );
        let token =
            self.db.write(|sql| sql.one(&update, params![id, &hash(id), self.db.now()], Token::from_row))?;
        token.ok_or_else(|| {
            Error::NotFound("there is no such token; `duebridge token list` shows their ids".into())
        })
    }
}
