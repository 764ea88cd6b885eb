mod client;
mod manifest;
