//! Sessions of the console. They are stored, hashed, so that signing out ends one on every server.

use jiff::{SignedDuration, Timestamp};

use super::events::{AUDIT, Change, Event};
use super::scope::scope_of;
use super::secret::{hash, random_hex};
use super::tokens::valid_token;
use crate::db::{Database, Row, Sql, params};
use crate::error::{Error, Result};
use crate::oidc::Person;
use crate::{Action, Actor};

const LONGEST_SESSION: SignedDuration = SignedDuration::from_hours(14 * 24);
/// The provider is asked only at the start, so this is how long a role that it has taken away may still hold.
const PERSONS_SESSION: SignedDuration = SignedDuration::from_hours(12);

/// Has no `Debug`, like a token.
pub(crate) struct Session {
    pub secret: String,
    pub expires_at: Timestamp,
}

pub struct Sessions {
    pub(super) db: Database,
}

impl Sessions {
    /// A path, to follow the server's address, that signs in with this employee's or viewer's token.
    /// It works once, within `valid_for` (14 days at most), and does not hold the token.
    pub fn sign_in_link(&self, token_id: &str, valid_for: SignedDuration) -> Result<String> {
        Ok(format!("/sign-in/link?code={}", self.add("id", token_id, true, valid_for)?.secret))
    }

    pub(crate) fn sign_in(&self, token: &str) -> Result<Session> {
        self.add("hash", &hash(token), false, LONGEST_SESSION)
    }

    pub(crate) fn sign_in_by_link(&self, code: &str) -> Result<Session> {
        let spend = "DELETE FROM control_sessions WHERE hash = $1 AND is_link = 1 AND expires_at > $2 RETURNING token";
        let token = self
            .db
            .write(|sql| sql.one(spend, params![&hash(code), self.db.now()], |row| row.get::<String>(0)))?;
        self.add("id", &token.ok_or(Error::Unauthorized)?, false, LONGEST_SESSION)
    }

    /// For somebody whom the OpenID provider has vouched for.
    pub(crate) fn sign_in_as(&self, person: &Person) -> Result<Session> {
        let now = self.db.now();
        let session = Session { secret: random_hex(32)?, expires_at: now + PERSONS_SESSION };
        self.db.write(|sql| {
            sql.run("DELETE FROM control_sessions WHERE expires_at <= $1", params![now])?;
            let insert = "INSERT INTO control_sessions VALUES ($1, 0, '', $2, $3)";
            sql.run(
                insert,
                params![&hash(&session.secret), session.expires_at, &serde_json::to_string(person)?],
            )?;
            let change = Change::SignedIn { subject: person.subject.clone() };
            Event::record(sql, AUDIT, &actor_of(sql, person.clone())?, now, change)
        })?;
        Ok(session)
    }

    pub(crate) fn actor(&self, secret: &str) -> Result<Actor> {
        let select =
            "SELECT token, person FROM control_sessions WHERE hash = $1 AND is_link = 0 AND expires_at > $2";
        let now = self.db.now();
        self.db.read(|sql| {
            let read = |row: Row| Ok((row.get::<String>(0)?, row.get::<Option<String>>(1)?));
            match sql.one(select, params![&hash(secret), now], read)?.ok_or(Error::Unauthorized)? {
                (_, Some(person)) => actor_of(sql, serde_json::from_str(&person)?),
                (token, None) => valid_token(sql, "id", &token, now)?.actor(sql),
            }
        })
    }

    pub(crate) fn sign_out(&self, secret: &str) -> Result<()> {
        self.db.write(|sql| sql.run("DELETE FROM control_sessions WHERE hash = $1", params![&hash(secret)]))
    }

    /// Adds a session for the token that has `value` in `column`.
    fn add(&self, column: &str, value: &str, is_link: bool, valid_for: SignedDuration) -> Result<Session> {
        let now = self.db.now();
        let latest = now.checked_add(valid_for.min(LONGEST_SESSION)).unwrap_or(now);
        self.db.write(|sql| {
            let token = valid_token(sql, column, value, now)?;
            token.clone().actor(sql)?.may(Action::Read)?;
            let secret = random_hex(32)?;
            let expires_at = token.expires_at.map_or(latest, |end| end.min(latest));
            sql.run("DELETE FROM control_sessions WHERE expires_at <= $1", params![now])?;
            let insert = "INSERT INTO control_sessions VALUES ($1, $2, $3, $4, NULL)";
            sql.run(insert, params![&hash(&secret), is_link, &token.id, expires_at])?;
            Ok(Session { secret, expires_at })
        })
    }
}

fn actor_of(sql: Sql, Person { name, role, projects, .. }: Person) -> Result<Actor> {
    let scope = projects.map(|projects| scope_of(sql, projects)).transpose()?;
    Ok(Actor { role, handler: None, token_id: String::new(), name, scope })
}
