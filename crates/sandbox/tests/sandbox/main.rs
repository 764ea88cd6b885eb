mod client;
mod delta;
mod faults;
mod loader;
mod odata;
mod oracle;
mod server;
mod systems;
