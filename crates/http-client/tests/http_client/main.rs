mod backoff;
mod http;
mod tls;
