//! Sessions of the console. They are stored, hashed, so that signing out ends one on every server.

use jiff::{SignedDuration, Timestamp};

use super::tokens::hash;
use super::{App, random_hex};
use crate::db::params;
use crate::error::{Error, Result};
use crate::{Action, Actor};

const LONGEST_SESSION: SignedDuration = SignedDuration::from_hours(14 * 24);

/// Has no `Debug`, like a token.
pub(crate) struct Session {
    pub secret: String,
    pub expires_at: Timestamp,
}

impl App {
    /// A path, to follow the server's address, that signs in with this employee's or viewer's token.
    /// It works once, within `valid_for` (14 days at most), and does not hold the token.
    pub fn sign_in_link(&self, token_id: &str, valid_for: SignedDuration) -> Result<String> {
        let link = self.add_session(&self.actor_of_token(token_id)?, true, valid_for)?;
        Ok(format!("/sign-in/link?code={}", link.secret))
    }

    pub(crate) fn sign_in(&self, token: &str) -> Result<Session> {
        self.add_session(&self.authenticate(token)?, false, LONGEST_SESSION)
    }

    pub(crate) fn sign_in_by_link(&self, code: &str) -> Result<Session> {
        let spend = "DELETE FROM control_sessions WHERE hash = $1 AND is_link = 1 AND expires_at > $2 RETURNING token";
        let link = self.db.write(|sql| sql.one(spend, params![&hash(code), self.now()]))?;
        self.add_session(
            &self.actor_of_token(link.ok_or(Error::Unauthorized)?.text(0))?,
            false,
            LONGEST_SESSION,
        )
    }

    pub(crate) fn actor_of_session(&self, secret: &str) -> Result<Actor> {
        let select = "SELECT token FROM control_sessions WHERE hash = $1 AND is_link = 0 AND expires_at > $2";
        let session = self.db.read(|sql| sql.one(select, params![&hash(secret), self.now()]))?;
        self.actor_of_token(session.ok_or(Error::Unauthorized)?.text(0))
    }

    pub(crate) fn sign_out(&self, secret: &str) -> Result<()> {
        let delete = "DELETE FROM control_sessions WHERE hash = $1";
        self.db.write(|sql| sql.query(delete, params![&hash(secret)]).map(drop))
    }

    fn add_session(&self, actor: &Actor, is_link: bool, valid_for: SignedDuration) -> Result<Session> {
        actor.may(Action::Read)?;
        let (secret, now) = (random_hex(32)?, self.now());
        let latest = now.checked_add(valid_for.min(LONGEST_SESSION)).unwrap_or(now);
        self.db.write(|sql| {
            let token =
                sql.one("SELECT expires_at FROM control_tokens WHERE id = $1", params![&actor.token_id])?;
            let expires_at = token.and_then(|row| row.optional_time(0)).map_or(latest, |end| end.min(latest));
            sql.query("DELETE FROM control_sessions WHERE expires_at <= $1", params![now])?;
            sql.query(
                "INSERT INTO control_sessions VALUES ($1, $2, $3, $4)",
                params![&hash(&secret), is_link, &actor.token_id, expires_at],
            )?;
            Ok(Session { secret: secret.clone(), expires_at })
        })
    }
}
