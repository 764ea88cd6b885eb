//! Serves a [`Sandbox`] over HTTP from a background thread.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Instant;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::{Answer, Reply, Sandbox};

const LARGEST_BODY: usize = 64 << 20;

struct Shared {
    sandbox: Mutex<Sandbox>,
    last_request: Mutex<Instant>,
}

/// A test that panics while it holds the sandbox should not also fail every later request.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Stops when dropped.
pub struct Server {
    origin: String,
    shared: Arc<Shared>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    /// On a free loopback port.
    pub fn start(sandbox: Sandbox) -> io::Result<Self> {
        Self::start_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, sandbox)
    }

    pub fn start_on(listener: TcpListener, sandbox: Sandbox) -> io::Result<Self> {
        let bound = listener.local_addr()?;
        let reachable = if bound.ip().is_unspecified() {
            SocketAddr::from((Ipv4Addr::LOCALHOST, bound.port()))
        } else {
            bound
        };
        listener.set_nonblocking(true)?;
        let shared =
            Arc::new(Shared { sandbox: Mutex::new(sandbox), last_request: Mutex::new(Instant::now()) });
        let app = Router::new()
            .fallback(exchange)
            .layer(DefaultBodyLimit::max(LARGEST_BODY))
            .with_state(shared.clone());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?.tap_io(|stream| drop(stream.set_nodelay(true)))
        };
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("sandbox".to_owned()).spawn(move || {
            runtime.spawn(async { axum::serve(listener, app).await });
            // Dropping the runtime then closes the listener and every connection.
            let _ = runtime.block_on(stopped);
        })?;
        Ok(Self { origin: format!("http://{reachable}"), shared, running: Some((stop, thread)) })
    }

    /// The sandbox, to script or inspect. Requests wait while the guard lives.
    pub fn lock(&self) -> MutexGuard<'_, Sandbox> {
        lock(&self.shared.sandbox)
    }

    /// Such as `http://127.0.0.1:41234`.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn sap_url(&self) -> String {
        Sandbox::sap_url(&self.origin)
    }

    pub fn loader_url(&self) -> String {
        Sandbox::loader_url(&self.origin)
    }

    pub fn sap_secret(&self) -> Value {
        self.lock().sap_secret(&self.origin)
    }

    pub fn loader_secret(&self) -> Value {
        Sandbox::loader_secret()
    }

    pub fn collector_config(&self) -> Value {
        self.lock().collector_config(&self.origin)
    }

    /// Writes `config.json`, `secrets/sap` and `secrets/loader` into the folder, replacing those three.
    pub fn write_config(&self, folder: &std::path::Path) -> io::Result<()> {
        std::fs::create_dir_all(folder.join("secrets"))?;
        let files = [
            ("config.json", self.collector_config()),
            ("secrets/sap", self.sap_secret()),
            ("secrets/loader", self.loader_secret()),
        ];
        files
            .into_iter()
            .try_for_each(|(name, json)| std::fs::write(folder.join(name), format!("{json:#}\n")))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn exchange(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    // Off the runtime's one thread, so that a large page does not hold up the other side's transfer.
    let handled = tokio::task::spawn_blocking(move || {
        let headers: Vec<(&str, &str)> =
            headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?))).collect();
        let mut sandbox = lock(&shared.sandbox);
        sandbox.sap.pass_time(std::mem::replace(&mut *lock(&shared.last_request), Instant::now()).elapsed());
        sandbox.handle(method.as_str(), &uri.to_string(), &headers, &body)
    });
    let Ok(outcome) = handled.await else { return StatusCode::INTERNAL_SERVER_ERROR.into_response() };
    if !outcome.delay.is_zero() {
        tokio::time::sleep(outcome.delay).await;
    }
    let broken = || io::Error::from(io::ErrorKind::ConnectionAborted);
    match outcome.answer {
        Answer::Whole(reply) => respond(reply, Body::from),
        // A body that fails before the head is flushed makes the connection close with nothing sent.
        Answer::None => Body::from_stream(stream::iter([Err::<Bytes, _>(broken())])).into_response(),
        Answer::Cut(reply) => respond(reply, |mut body| {
            body.truncate(body.len() / 2);
            let break_after_flush = stream::once(async move {
                tokio::task::yield_now().await;
                Err(broken())
            });
            Body::from_stream(stream::iter([Ok(body)]).chain(break_after_flush))
        }),
    }
}

fn respond(reply: Reply, body: impl FnOnce(Vec<u8>) -> Body) -> Response {
    let mut response =
        Response::builder().status(reply.status).header(header::CONTENT_LENGTH, reply.body.len());
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    response.body(body(reply.body)).unwrap_or_else(|error| {
        (StatusCode::INTERNAL_SERVER_ERROR, format!("cannot send the scripted reply: {error}"))
            .into_response()
    })
}
