use std::net::IpAddr;

use hyper_util::client::proxy::matcher::Matcher;
use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

use crate::transport::TransportError;

/// The proxy variables. ureq's own reading of them ignores the scheme, and knows no address ranges.
pub(crate) struct Proxies {
    http: Option<String>,
    https: Option<String>,
    /// Matches every address that `NO_PROXY` does not exempt.
    not_exempt: Matcher,
}

impl Proxies {
    pub(crate) fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let set = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
        let get = |name: &str| set(name).or_else(|| set(&name.to_ascii_uppercase()));
        Self {
            http: get("http_proxy").or_else(|| get("all_proxy")),
            https: get("https_proxy").or_else(|| get("all_proxy")),
            not_exempt: Matcher::builder().all("proxy").no(get("no_proxy").unwrap_or_default()).build(),
        }
    }

    /// An unusable variable matters only to a call that needs it.
    pub(crate) fn to(&self, uri: &Uri) -> Result<Option<Proxy>, TransportError> {
        let (address, variable) = match uri.scheme_str() {
            Some("https") => (&self.https, "HTTPS_PROXY"),
            _ => (&self.http, "HTTP_PROXY"),
        };
        let Some(address) = address else { return Ok(None) };
        if uri.host().is_some_and(is_loopback) || self.not_exempt.intercept(uri).is_none() {
            return Ok(None);
        }
        match Proxy::new(address.trim()) {
            Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => {
                Ok(Some(proxy))
            }
            _ => Err(TransportError::Permanent(format!(
                "{variable} or ALL_PROXY is not of the form http://host:port"
            ))),
        }
    }
}

/// Whether a URL's host is this machine.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scheme_picks_the_proxy_and_loopback_and_the_exceptions_bypass_it() {
        let set = [("HTTPS_PROXY", "a:1"), ("ALL_PROXY", "b:1"), ("NO_PROXY", "Corp.example, 10.0.0.0/8")];
        let proxies =
            Proxies::from_variables(|name| Some(set.iter().find(|pair| pair.0 == name)?.1.to_owned()));
        let proxy =
            |url: &str| proxies.to(&url.parse().unwrap()).unwrap().map(|proxy| proxy.host().to_owned());
        assert_eq!(proxy("https://notcorp.example").as_deref(), Some("a"));
        assert_eq!(proxy("http://11.0.0.1").as_deref(), Some("b"));
        for host in ["localhost", "[::1]", "corp.example", "a.CORP.example", "10.9.8.7"] {
            assert_eq!(proxy(&format!("https://{host}")), None, "{host}");
        }
    }
}
