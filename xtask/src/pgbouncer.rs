//! PgBouncer in transaction mode, in front of a throwaway PostgreSQL server.

use std::fs;

use anyhow::{Context, Result};

use crate::home::Home;
use crate::postgres::{PASSWORD, Postgres};
use crate::process::{Service, free_port, output};
use crate::tools;

pub struct PgBouncer {
    port: String,
    _server: Service,
    _folder: Home,
}

impl PgBouncer {
    pub fn start(postgres: &Postgres) -> Result<Self> {
        tools::debian(&["pgbouncer"])?;
        let folder = Home::new()?;
        // Signed without extensions, it is of X.509 version 1 with OpenSSL before 3.2.
        for step in [
            "req -new -newkey rsa:2048 -nodes -subj /CN=localhost -keyout server.key -out server.csr",
            "x509 -req -days 2 -in server.csr -signkey server.key -out server.crt",
        ] {
            output(folder.command("openssl").args(step.split(' ')))?;
        }
        let port = free_port()?;
        // With one connection to each database, every client meets what the others have left on it.
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\npool_mode = transaction\ndefault_pool_size = 1\nauth_type = scram-sha-256\n\
             auth_file = users\nclient_tls_sslmode = require\nclient_tls_key_file = server.key\n\
             client_tls_cert_file = server.crt\n",
            postgres.port
        );
        fs::write(folder.path().join("pgbouncer.ini"), settings)?;
        fs::write(folder.path().join("users"), format!("\"duebridge\" \"{PASSWORD}\"\n"))?;
        let program = tools::find("pgbouncer").context("the package `pgbouncer` brought no `pgbouncer`")?;
        let server = Service::listening(folder.command(program).arg("pgbouncer.ini"), port)?;
        Ok(Self { port: port.to_string(), _server: server, _folder: folder })
    }

    /// What tells the tests of this server.
    pub fn variable(&self) -> (&str, &str) {
        ("DUEBRIDGE_TEST_PGBOUNCER_PORT", &self.port)
    }
}
