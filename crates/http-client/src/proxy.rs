use std::net::IpAddr;

/// The proxy variables, read as curl reads them. ureq's own reading ignores the scheme, sends loopback
/// through the proxy, and does not take `example.com` to cover its subdomains.
pub(crate) struct Proxies {
    pub(crate) http: Option<String>,
    pub(crate) https: Option<String>,
    exceptions: String,
}

impl Proxies {
    pub(crate) fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let get = |name: &str| {
            let set = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
            set(name).or_else(|| set(&name.to_ascii_uppercase()))
        };
        Self {
            http: get("http_proxy").or_else(|| get("all_proxy")),
            https: get("https_proxy").or_else(|| get("all_proxy")),
            exceptions: get("no_proxy").unwrap_or_default().to_ascii_lowercase(),
        }
    }

    pub(crate) fn bypasses(&self, host: &str, port: u16) -> bool {
        let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
        let port = format!(":{port}");
        is_loopback(&host)
            || self.exceptions.split([',', ' ']).any(|entry| {
                entry == "*"
                    || covers(entry.strip_suffix(&port).unwrap_or(entry).trim_matches(['[', ']']), &host)
            })
    }
}

/// Whether a URL's host is this machine.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn covers(entry: &str, host: &str) -> bool {
    if let Some((network, bits)) = entry.split_once('/') {
        let shared = match (network.parse(), host.parse()) {
            (Ok(IpAddr::V4(a)), Ok(IpAddr::V4(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (Ok(IpAddr::V6(a)), Ok(IpAddr::V6(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return false,
        };
        return bits.parse().is_ok_and(|bits: u32| shared >= bits);
    }
    let domain = entry.trim_start_matches(['*', '.']);
    !domain.is_empty() && host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxies(set: &[(&str, &str)]) -> Proxies {
        Proxies::from_variables(|name| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned()))
    }

    #[test]
    fn each_scheme_has_its_own_variable_and_falls_back_to_all_proxy() {
        let found = proxies(&[("HTTPS_PROXY", "a"), ("http_proxy", ""), ("ALL_PROXY", "b")]);
        assert_eq!((found.https.as_deref(), found.http.as_deref()), (Some("a"), Some("b")));
    }

    #[test]
    fn loopback_and_the_exceptions_bypass_the_proxy() {
        let found = proxies(&[("NO_PROXY", "Corp.example, .in.example,10.0.0.0/8,sap.example:8443")]);
        for host in
            ["localhost", "127.0.0.2", "[::1]", "corp.example", "a.CORP.example", "in.example", "10.9.8.7"]
        {
            assert!(found.bypasses(host, 443), "{host}");
        }
        for host in ["notcorp.example", "11.0.0.1", "sap.example"] {
            assert!(!found.bypasses(host, 443), "{host}");
        }
        assert!(found.bypasses("sap.example", 8443));
        assert!(!proxies(&[]).bypasses("sap.example", 443));
    }
}
