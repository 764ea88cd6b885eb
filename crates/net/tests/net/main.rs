mod backoff;
mod control;
mod http;
mod loader;
mod redactor;
mod script;
mod secrets;
mod tls;
