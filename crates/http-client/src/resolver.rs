//! ureq looks a name up for every request, on a new thread, also when a connection is open already.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ureq::config::Config;
use ureq::http::Uri;
use ureq::http::uri::{Authority, Scheme};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;

/// As short as the shortest that DNS records are usually given, so that a failover is followed.
const REMEMBERED: Duration = Duration::from_secs(5);

type Origin = (Option<Scheme>, Option<Authority>);

/// Remembers each answer for a moment. A transport talks to a few hosts only.
#[derive(Debug, Default)]
pub(crate) struct Remembering {
    resolver: DefaultResolver,
    answers: Mutex<HashMap<Origin, (Instant, ResolvedSocketAddrs)>>,
}

impl Resolver for Remembering {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let origin = (uri.scheme().cloned(), uri.authority().cloned());
        let answers = || self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, addresses)) = answers().get(&origin).filter(|(at, _)| at.elapsed() < REMEMBERED) {
            return Ok(addresses.clone());
        }
        let addresses = self.resolver.resolve(uri, config, timeout)?;
        answers().insert(origin, (Instant::now(), addresses.clone()));
        Ok(addresses)
    }
}
