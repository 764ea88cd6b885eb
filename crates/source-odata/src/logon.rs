//! What outlasts one request of a logon: the server's cookies, and how often the password has been refused.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use duebridge_http_client::Response;
use duebridge_secrets::{ExposeSecret, Logon};

use crate::{Error, ErrorKind};

/// SAP locks a user after a few refused passwords in succession, often three.
const MAX_FAILED_LOGONS: u32 = 2;
const MAX_COOKIES: usize = 32;

/// Every request goes to one host, so a cookie's domain does not matter.
#[derive(Default)]
pub(crate) struct Cookies(Mutex<BTreeMap<(String, String), String>>);

impl Cookies {
    pub(crate) fn keep(&self, reply: &Response) {
        let mut jar = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if reply.status == 401 {
            return jar.clear();
        }
        for (_, line) in reply.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case("set-cookie")) {
            let mut pairs = line.split(';').map(|pair| pair.trim().split_once('=').unwrap_or_default());
            let (name, value) = pairs.next().unwrap_or_default();
            let attribute =
                |wanted| pairs.clone().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|pair| pair.1);
            let key = (name.to_owned(), attribute("path").unwrap_or("/").to_owned());
            let sendable =
                !name.is_empty() && name.bytes().chain(value.bytes()).all(|byte| byte.is_ascii_graphic());
            jar.remove(&key);
            if sendable && !value.is_empty() && attribute("max-age") != Some("0") && jar.len() < MAX_COOKIES {
                jar.insert(key, value.to_owned());
            }
        }
    }

    /// The `Cookie` header for this URL.
    pub(crate) fn header(&self, url: &str) -> Option<String> {
        let jar = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // A gateway may put its own path in front of the one that SAP has named.
        let fitting = jar.iter().filter(|((_, path), _)| url.contains(path));
        let pairs: Vec<String> = fitting.map(|((name, _), value)| format!("{name}={value}")).collect();
        (!pairs.is_empty()).then(|| pairs.join("; "))
    }

    pub(crate) fn values(&self) -> Vec<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }
}

/// How many logons with a password have failed since the last that worked.
pub(crate) struct FailedLogons {
    count: AtomicU32,
    pub(crate) mark: u16,
}

impl FailedLogons {
    pub(crate) fn of(logon: &Logon) -> Option<Self> {
        let Logon::Basic { username, password } = logon else { return None };
        let both = [username.expose_secret(), password.expose_secret()].join(":");
        Some(Self { count: AtomicU32::new(0), mark: twox_hash::XxHash3_64::oneshot(both.as_bytes()) as u16 })
    }

    pub(crate) fn get(&self) -> u32 {
        self.count.load(Ordering::Relaxed)
    }

    pub(crate) fn set(&self, count: u32) {
        self.count.store(count, Ordering::Relaxed);
    }

    pub(crate) fn add(&self) {
        self.count.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn permit(&self) -> Result<(), Error> {
        if self.get() < MAX_FAILED_LOGONS {
            return Ok(());
        }
        let message = "authentication failed twice with this password, so it is not tried again, which would lock \
                       SAP's user. Correct SAP's secret, or have the user unlocked and run `duebridge check`";
        Err(Error::new(ErrorKind::Authentication, message))
    }
}
