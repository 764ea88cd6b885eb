//! The sandbox inside the functions, for a stack that `duebridge-aws try` has built.
//!
//! Such a stack's SAP and Loader are at `https://DAY.sandbox.invalid`, which no network has. SAP's data follows from
//! the day. The Loader's requests are kept in the bucket, so whoever plays them again has the same Loader.

use std::sync::{Arc, Mutex, PoisonError};

use duebridge_config::DesiredState;
use duebridge_engine::store::Archive;
use duebridge_http_client::{Method, Request, Response, Transport, TransportError};
use duebridge_sandbox::{OBJECTS, Sandbox, Shape, Utility};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

const ITEMS: usize = 200;
/// In a folder to which the function that delivers may write.
const LOG: &str = "outbox/sandbox-loader/";

pub(crate) struct EmbeddedSandbox {
    day: Date,
    archive: Arc<dyn Archive>,
    /// With the number of requests in the log. It is built when it is first needed.
    sandbox: Mutex<Option<(Sandbox, usize)>>,
}

#[derive(Serialize, Deserialize)]
struct Logged {
    url: String,
    headers: Vec<(String, String)>,
    body: String,
}

impl EmbeddedSandbox {
    /// Its address, and the sandbox before any request.
    pub fn of_day(day: Date) -> (String, Sandbox) {
        (origin(day), Sandbox::new(Utility::realistic(&Shape::new(1, day, ITEMS))))
    }

    /// `None` unless both SAP and the Loader are the sandbox's, so that its data can reach no real system.
    pub fn of(config: &DesiredState, archive: Arc<dyn Archive>) -> Option<Self> {
        let day = config.sap.base_url.strip_prefix("https://")?.split('.').next()?.parse().ok()?;
        let is_ours = config.sap.base_url == Sandbox::sap_url(&origin(day))
            && config.delivery.url == Sandbox::loader_url(&origin(day));
        is_ours.then(|| Self { day, archive, sandbox: Mutex::default() })
    }

    /// How many rows the Loader has, if it equals SAP and has seen no breach of its rules.
    pub fn verify(&self) -> Result<usize, String> {
        let (sandbox, _) = self.restore()?;
        let diff = sandbox.diff(&[]);
        match sandbox.loader.violations().first() {
            Some(violation) => Err(format!("{violation:?}")),
            None if !diff.is_empty() => Err(diff.to_string()),
            None => Ok(OBJECTS.iter().map(|object| sandbox.loader.rows(object).len()).sum()),
        }
    }

    fn restore(&self) -> Result<(Sandbox, usize), String> {
        let (_, mut sandbox) = Self::of_day(self.day);
        let names = self.archive.list(LOG, None, usize::MAX).map_err(|error| error.to_string())?;
        for name in &names {
            let bytes = self.archive.get(name).map_err(|error| error.to_string())?.unwrap_or_default();
            let Logged { url, headers, body } =
                serde_json::from_slice(&bytes).map_err(|_| format!("{name} in the bucket is damaged"))?;
            let headers: Vec<_> = headers.iter().map(|(name, value)| (&**name, &**value)).collect();
            sandbox.handle("POST", &url, &headers, body.as_bytes());
        }
        Ok((sandbox, names.len()))
    }

    fn exchange(&self, request: &Request<'_>) -> Result<Response, String> {
        let mut slot = self.sandbox.lock().unwrap_or_else(PoisonError::into_inner);
        let restored = slot.take().map_or_else(|| self.restore(), Ok)?;
        let (sandbox, logged) = slot.insert(restored);
        let is_packing = |name: &str| name.eq_ignore_ascii_case("accept-encoding");
        let headers: Vec<_> = request.headers.iter().copied().filter(|(name, _)| !is_packing(name)).collect();
        let method = if request.method == Method::Get { "GET" } else { "POST" };
        if request.method != Method::Get {
            let entry = serde_json::json!(Logged {
                url: request.url.to_owned(),
                headers: headers.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect(),
                body: String::from_utf8_lossy(request.body).into_owned(),
            });
            let name = format!("{LOG}{logged:08}");
            self.archive.put(&name, entry.to_string().as_bytes()).map_err(|error| error.to_string())?;
            *logged += 1;
        }
        let reply = sandbox.handle(method, request.url, &headers, request.body).reply().ok_or("no reply")?;
        Ok(Response::new(reply.status, reply.headers, reply.body))
    }
}

impl Transport for EmbeddedSandbox {
    fn call(&self, request: &Request<'_>) -> Result<Response, TransportError> {
        self.exchange(request).map_err(TransportError::Transient)
    }
}

fn origin(day: Date) -> String {
    format!("https://{day}.sandbox.invalid")
}
