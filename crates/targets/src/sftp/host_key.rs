//! The keys that the server may show.

use russh::keys::ssh_key::Fingerprint;
use russh::keys::{Algorithm, PublicKey, parse_public_key_base64};

#[derive(Clone, Default)]
pub(super) struct HostKeys {
    keys: Vec<PublicKey>,
    fingerprints: Vec<Fingerprint>,
}

impl HostKeys {
    /// Reads `.pub` files, lines of `known_hosts` and `ssh-keyscan`, and SHA-256 fingerprints.
    pub fn parse(text: &str) -> Option<Self> {
        let mut all = Self::default();
        let lines = || text.lines().map(str::trim);
        if text.contains("BEGIN SSH2 PUBLIC KEY") {
            let body: String = lines().filter(|line| !line.contains([' ', ':', '"'])).collect();
            all.keys.extend(parse_public_key_base64(&body));
        }
        // `#` starts a comment; `@` marks a revoked key or a certificate authority.
        for word in lines().filter(|line| !line.starts_with(['#', '@'])).flat_map(str::split_whitespace) {
            all.keys.extend(parse_public_key_base64(word));
            all.fingerprints.extend(word.trim_end_matches(['=', '.']).parse::<Fingerprint>());
        }
        (!all.keys.is_empty() || !all.fingerprints.is_empty()).then_some(all)
    }

    pub fn trusts(&self, shown: &PublicKey) -> bool {
        self.keys.iter().any(|key| key.key_data() == shown.key_data())
            || self.fingerprints.iter().any(|print| shown.fingerprint(print.algorithm()) == *print)
    }

    /// Whether a key of this kind could be trusted. A fingerprint does not tell its key's kind.
    pub fn may_trust(&self, kind: &Algorithm) -> bool {
        !self.fingerprints.is_empty() || self.keys.iter().any(|key| same_kind(&key.algorithm(), kind))
    }
}

/// One RSA key signs with several hashes.
pub(super) fn same_kind(one: &Algorithm, other: &Algorithm) -> bool {
    one == other || matches!((one, other), (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }))
}
