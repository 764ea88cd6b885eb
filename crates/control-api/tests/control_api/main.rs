mod client;
mod manifest;
mod releases;
