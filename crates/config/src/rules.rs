//! What single values must look like. No message quotes the value.

use std::fmt::Display;
use std::ops::RangeInclusive;

use jiff::tz::TimeZone;
use url::{Host, Url};

/// A name that is safe in a URL, a file name and a command line.
pub fn check_id(id: &str) -> Result<(), String> {
    let fits = id.len() <= 64
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    rule(fits, "must be 1 to 64 of A-Z, a-z, 0-9, `.`, `_` and `-`, and start with a letter or digit")
}

pub fn check_secret_name(name: &str) -> Result<(), String> {
    let fits = (1..=512).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "/_+=.@-".contains(c));
    rule(fits, "must be the name of a secret, not its value: up to 512 of A-Z, a-z, 0-9 and `/_+=.@-`")?;
    rule(!name.split('/').any(|part| part == ".."), "must stay inside the secrets folder: take out `..`")
}

/// An `https://` address with no credentials; `http://` for loopback, or where it is allowed.
pub fn check_http_url(text: &str, allow_http: bool) -> Result<(), String> {
    let url = bare_url(text, "https://host/path")?;
    let loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    match url.scheme() {
        "https" => Ok(()),
        "http" => rule(
            loopback || allow_http,
            "would send credentials unencrypted; use https://, or set `allow_http` to true",
        ),
        _ => Err("must start with https://".into()),
    }
}

pub fn check_time_zone(name: &str) -> Result<(), String> {
    zone(name).map(drop)
}

/// An address of any scheme that has no credentials, query or fragment.
pub(crate) fn bare_url(text: &str, example: &str) -> Result<Url, String> {
    let plain =
        text.len() <= 2000 && !text.contains(|c: char| c.is_whitespace() || c.is_control() || c == '\\');
    let url = Url::parse(text).ok().filter(|url| plain && url.has_host() && text.contains("://"));
    let url = url.ok_or_else(|| format!("must be a whole address without spaces, such as {example}"))?;
    rule(
        url.username().is_empty() && url.password().is_none(),
        "must not hold a user name or password; put them in the secret",
    )?;
    rule(
        url.query().is_none() && url.fragment().is_none(),
        "must end before any `?` or `#`; a key belongs in the secret, and SAP's client in `sap.client`",
    )?;
    Ok(url)
}

pub(crate) fn zone(name: &str) -> Result<TimeZone, String> {
    let known = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
    known.ok_or_else(|| "is not a known time zone; use an IANA name such as Europe/Berlin or UTC".into())
}

pub fn within<T: PartialOrd + Display>(value: T, range: RangeInclusive<T>) -> Result<(), String> {
    rule(range.contains(&value), &format!("must be from {} to {}", range.start(), range.end()))
}

pub fn one_line(text: &str, longest: usize) -> Result<(), String> {
    let fits = !text.trim().is_empty() && text.chars().count() <= longest && !text.contains(char::is_control);
    rule(fits, &format!("must be one line of 1 to {longest} characters"))
}

pub(crate) fn rule(holds: bool, message: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(message.into()) }
}

/// What follows an address, with a placeholder in it.
pub(crate) fn check_path(path: &str, placeholder: &str) -> Result<(), String> {
    let literal = path.replace(placeholder, "");
    let fits = path.starts_with('/')
        && literal.len() < path.len().min(500)
        && literal.chars().all(|c| c.is_ascii_alphanumeric() || "/-._~%?=&:,$".contains(c));
    rule(fits, &format!("must start with `/`, hold `{placeholder}` and be escaped as in a URL"))
}
