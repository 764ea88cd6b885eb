use std::ops::Range;

use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};

use crate::error::{Error, Result};

pub(super) const TOKEN_PREFIX: &str = "dbt_";

pub(crate) fn random_hex(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    SystemRandom::new()
        .fill(&mut random)
        .map_err(|_| Error::Storage("the system gives no random numbers".into()))?;
    Ok(hex::encode(random))
}

/// A token is 256 random bits, so a fast hash without salt is enough.
pub(super) fn hash(secret: &str) -> String {
    hex::encode(digest(&SHA256, secret.as_bytes()))
}

/// Where a text holds one of our tokens, or enough of one to have been meant as one. `dbt_cloud` is none.
pub(crate) fn find_token(text: &str) -> Option<Range<usize>> {
    text.match_indices(TOKEN_PREFIX).find_map(|(start, _)| {
        let rest = &text.as_bytes()[start + TOKEN_PREFIX.len()..];
        let length = rest.iter().take_while(|byte| byte.is_ascii_hexdigit() || **byte == b'_').count();
        (length >= 12).then(|| start..start + TOKEN_PREFIX.len() + length)
    })
}

pub(crate) fn check_no_token(text: &str) -> Result<(), String> {
    let message = "holds a token of this control plane, which every viewer could then read; a token belongs only \
                   in the secret where the handler runs";
    find_token(text).map_or(Ok(()), |_| Err(message.into()))
}
