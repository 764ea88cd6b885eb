mod client;
mod oracle;
