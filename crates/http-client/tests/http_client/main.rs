mod backoff;
mod http;
mod pinned;
mod tls;
