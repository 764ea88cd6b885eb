//! A throwaway PostgreSQL server on loopback, with a password and TLS.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::home::Home;
use crate::process::{Service, command, free_port, is_root, output};
use crate::tools;

pub const PASSWORD: &str = "throwaway-password";

pub struct Postgres {
    /// Of a superuser, so that each test can make its own database.
    pub url: String,
    pub port: String,
    certificate: String,
    bin: String,
    server: Service,
    folder: Home,
}

impl Postgres {
    pub fn start() -> Result<Self> {
        let bin = programs()?;
        let folder = Home::new()?;
        fs::write(folder.path().join("password"), PASSWORD)?;
        let mut initdb = folder.command(bin.join("initdb"));
        initdb
            .args("-D data -U duebridge --pwfile=password -A scram-sha-256 -E UTF8 --locale=C -N".split(' '));
        // A collation that differs from byte order, as in most real databases.
        if output(command(bin.join("initdb")).arg("--help"))?.contains("--icu-locale") {
            initdb.args(["--locale-provider=icu", "--icu-locale=de-DE"]);
        }
        output(&mut initdb)?;

        let certificate = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost \
            -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE \
            -keyout data/server.key -out data/server.crt";
        output(folder.command("openssl").args(certificate.split(' ')))?;

        let port = free_port()?.to_string();
        let settings = "-D data -h 127.0.0.1 -c unix_socket_directories= -c ssl=on -c max_connections=300 -p";
        let mut server =
            Service::start(folder.command(bin.join("postgres")).args(settings.split(' ')).arg(&port))?;
        server.wait_until(|| {
            output(command(bin.join("pg_isready")).args(["-h", "127.0.0.1", "-p", &port])).is_ok()
        })?;
        Ok(Self {
            url: format!("postgres://duebridge:{PASSWORD}@127.0.0.1:{port}/postgres"),
            port,
            certificate: folder.path().join("data/server.crt").display().to_string(),
            bin: bin.display().to_string(),
            server,
            folder,
        })
    }

    /// What all the server's processes have used so far, those that have ended included. It reads Linux's `/proc`.
    pub fn cpu_seconds(&self) -> Result<f64> {
        // The processes of closed connections are counted with the server's once it has waited for them.
        std::thread::sleep(std::time::Duration::from_millis(300));
        let server = fs::read_to_string(self.folder.path().join("data/postmaster.pid"))?;
        let server = server.lines().next().context("postmaster.pid is empty")?;
        let mut ticks = 0;
        for process in fs::read_dir("/proc")?.flatten() {
            let Ok(status) = fs::read_to_string(process.path().join("stat")) else { continue };
            let fields: Vec<&str> = status.rsplit(") ").next().unwrap_or_default().split(' ').collect();
            // The parent's id, and then user and system time of the process and of its ended children.
            if process.file_name() == server || fields.get(1) == Some(&server) {
                ticks += fields[11..15].iter().map(|field| field.parse::<u64>()).sum::<Result<u64, _>>()?;
            }
        }
        Ok(ticks as f64 / 100.0)
    }

    /// What tells the tests of this server.
    pub fn variables(&self) -> [(&str, &str); 3] {
        [
            ("DUEBRIDGE_TEST_POSTGRES", &self.url),
            ("DUEBRIDGE_TEST_POSTGRES_CA", &self.certificate),
            ("DUEBRIDGE_TEST_POSTGRES_BIN", &self.bin),
        ]
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // On SIGTERM it would wait for its clients.
        self.server.stop(libc::SIGINT);
    }
}

/// The folder of the server's programs.
fn programs() -> Result<PathBuf> {
    let installed = || {
        let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let initdb =
            debian.map(|version| version.path().join("bin/initdb")).filter(|file| file.exists()).max();
        Some(initdb.or_else(|| tools::find("initdb"))?.parent()?.to_owned())
    };
    match installed() {
        Some(folder) => Ok(folder),
        None if is_root() => {
            tools::debian(&["postgresql"])?;
            installed().context("the package `postgresql` brought no `initdb`")
        }
        None => tools::conda("postgres", &["postgresql"]),
    }
}
