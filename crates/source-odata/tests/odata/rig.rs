//! A client on a scripted transport and a clock that only moves when it is slept on.

use std::sync::{Arc, Mutex};

use duebridge_clock::{Clock, ManualClock};
use duebridge_config::{Retry, Sap};
use duebridge_http_client::{Request, Response, Transport, TransportError};
use duebridge_secrets::SapSecret;
use duebridge_source_odata::{Client, Cursor, EntityQuery, Error, Field, Filter, Kind, Paging, Version};
use jiff::Timestamp;

pub const BASE: &str = "https://sap.example/s4";
pub const EMPTY: &str = r#"{"value":[]}"#;
pub type Reply = Result<Response, TransportError>;

#[derive(Clone)]
pub struct Seen {
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub at: Timestamp,
}

impl Seen {
    pub fn options(&self, name: &str) -> Vec<String> {
        let url = url::Url::parse(&self.url).unwrap();
        url.query_pairs().filter(|pair| pair.0 == name).map(|pair| pair.1.into_owned()).collect()
    }

    pub fn option(&self, name: &str) -> Option<String> {
        self.options(name).pop()
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.option(name).map(|value| value.parse().unwrap())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0 == name).map(|header| header.1.as_str())
    }
}

type Answer = Box<dyn FnMut(&Seen) -> Reply + Send>;

struct Script {
    answer: Mutex<Answer>,
    seen: Mutex<Vec<Seen>>,
    clock: Arc<ManualClock>,
}

impl Transport for Script {
    fn call(&self, request: &Request<'_>) -> Reply {
        let seen = Seen {
            url: request.url.into(),
            headers: request.headers.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            body: String::from_utf8(request.body.into()).unwrap(),
            at: self.clock.now(),
        };
        let mut all = self.seen.lock().unwrap();
        assert!(all.len() < 5000, "the client is in a loop");
        all.push(seen.clone());
        self.answer.lock().unwrap()(&seen)
    }
}

pub struct Rig {
    pub client: Client,
    pub clock: Arc<ManualClock>,
    script: Arc<Script>,
}

pub fn sap(page_size: usize) -> Sap {
    Sap { base_url: BASE.into(), client: Some("100".into()), page_size, ..Sap::default() }
}

impl Rig {
    pub fn with(
        sap: Sap,
        secret: &str,
        answer: impl FnMut(&Seen) -> Reply + Send + 'static,
    ) -> Result<Self, Error> {
        let clock = Arc::new(ManualClock::new("2026-03-02T05:00:00Z".parse().unwrap()));
        let script = Arc::new(Script {
            answer: Mutex::new(Box::new(answer)),
            seen: Mutex::default(),
            clock: clock.clone(),
        });
        let secret = SapSecret::parse("sap", secret).unwrap();
        let client = Client::new(&sap, &Retry::default(), secret, script.clone(), clock.clone())?;
        Ok(Self { client, clock, script })
    }

    pub fn new(page_size: usize, answer: impl FnMut(&Seen) -> Reply + Send + 'static) -> Self {
        Self::with(sap(page_size), r#"{"api_key":"key-5d41402a"}"#, answer).unwrap()
    }

    /// Gives these replies, then empty pages.
    pub fn replying(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies = Vec::from_iter(replies).into_iter();
        Self::new(5000, move |_| replies.next().unwrap_or_else(|| ok(EMPTY)))
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.script.seen.lock().unwrap().clone()
    }

    /// Each page's rows as text. The cursor goes through JSON between pages.
    pub fn pages(
        &self,
        source: &EntityQuery,
        filter: Option<&Filter>,
    ) -> Result<Vec<Vec<Vec<String>>>, Error> {
        let (mut pages, mut cursor) = (Vec::new(), Cursor::default());
        loop {
            let page = self.client.page(source, filter, &cursor)?;
            let fields = 0..source.fields.len();
            let texts =
                page.rows().map(|row| fields.clone().map(|at| row.text(at).unwrap_or("-").into()).collect());
            pages.push(texts.collect());
            let Some(next) = page.next else { return Ok(pages) };
            let saved = serde_json::to_string(&next).unwrap();
            assert!(saved.len() < 1500, "{saved}");
            cursor = serde_json::from_str(&saved).unwrap();
        }
    }

    pub fn read(&self, source: &EntityQuery) -> Result<Vec<Vec<String>>, Error> {
        Ok(self.pages(source, None)?.concat())
    }
}

pub fn status(status: u16, body: &str) -> Reply {
    Ok(Response::new(status, Vec::new(), body.into()))
}

pub fn ok(body: &str) -> Reply {
    status(200, body)
}

pub fn text(name: &str) -> Field {
    Field::new(name, Kind::Text)
}

pub fn nested(name: &str, fields: Vec<Field>) -> Field {
    Field::new(name, Kind::Nested(fields))
}

/// The set `Things`, keyed by its first field.
pub fn things(version: Version, fields: Vec<Field>) -> EntityQuery {
    EntityQuery {
        service: "/srv".into(),
        version,
        set: "Things".into(),
        fields,
        key: vec![0],
        paging: Paging::Key,
        group: 0,
    }
}

pub fn ids() -> EntityQuery {
    things(Version::V4, vec![text("Id")])
}

#[track_caller]
pub fn assert_says(error: impl ToString, parts: &[&str]) {
    let error = error.to_string();
    assert!(parts.iter().all(|part| error.contains(part)), "{error}");
}
