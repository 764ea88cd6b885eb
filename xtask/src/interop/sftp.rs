//! Every ignored test with `openssh` in its name, against a real server.
//!
//! The server runs unprivileged. nss_wrapper shows it one made-up account, so the machine's own accounts and
//! its SSH settings are not involved.

use std::fs;

use anyhow::{Context, Result};

use crate::home::Home;
use crate::process::{Service, command, free_port, output};
use crate::{tools, workspace};

const PASSWORD: &str = "throwaway pässword";
const PASSPHRASE: &str = "throwaway passphrase";

/// File, kind, format and passphrase.
const KEYS: &[(&str, &str, &str, &str)] = &[
    ("host_ed25519", "ed25519", "RFC4716", ""),
    ("host_ecdsa", "ecdsa", "RFC4716", ""),
    ("host_rsa", "rsa", "RFC4716", ""),
    ("user_ed25519", "ed25519", "RFC4716", ""),
    ("user_ecdsa", "ecdsa", "PKCS8", ""),
    ("user_rsa", "rsa", "PEM", ""),
    ("user_locked", "ed25519", "RFC4716", PASSPHRASE),
    ("stranger", "ed25519", "RFC4716", ""),
];

pub fn run() -> Result<()> {
    tools::debian(&["openssh-server", "libnss-wrapper", "openssl"])?;
    let home = Home::new()?;
    let folder = home.path().to_str().context("the temporary folder's name is not UTF-8")?;
    let write = |name: &str, text: &str| fs::write(home.path().join(name), text);

    let mut authorized = String::new();
    for &(name, kind, format, passphrase) in KEYS {
        output(
            home.command("ssh-keygen")
                .args(["-q", "-a", "1", "-f", name, "-t", kind, "-m", format, "-N", passphrase]),
        )?;
        if name.starts_with("user_") {
            authorized += &fs::read_to_string(home.path().join(format!("{name}.pub")))?;
        }
    }
    write("authorized_keys", &authorized)?;
    let hash = output(command("openssl").args(["passwd", "-6", PASSWORD]))?;
    write("passwd", &format!("dropbox-user:x:{}:{}::{folder}:/bin/sh\n", home.user, home.group))?;
    write("group", &format!("dropbox-user:x:{}:\n", home.group))?;
    write("shadow", &format!("dropbox-user:{}:20000:0:99999:7:::\n", hash.trim()))?;

    let port = free_port()?;
    write(
        "sshd_config",
        &format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_ed25519\nHostKey {folder}/host_ecdsa\n\
             HostKey {folder}/host_rsa\nAuthorizedKeysFile {folder}/authorized_keys\nPidFile none\nStrictModes no\n\
             UsePAM no\nPasswordAuthentication yes\nDisableForwarding yes\nMaxStartups 100\n\
             Subsystem sftp internal-sftp\nForceCommand internal-sftp\n"
        ),
    )?;
    let mut sshd =
        home.command(tools::find("sshd").context("the package `openssh-server` brought no `sshd`")?);
    sshd.args(["-D", "-e", "-f", &format!("{folder}/sshd_config")]).env("LD_PRELOAD", "libnss_wrapper.so");
    for file in ["passwd", "group", "shadow"] {
        sshd.env(format!("NSS_WRAPPER_{}", file.to_uppercase()), home.path().join(file));
    }
    let server = Service::listening(&mut sshd, port)?;

    let port = port.to_string();
    let variables = [
        ("DUEBRIDGE_TEST_SFTP_PORT", port.as_str()),
        ("DUEBRIDGE_TEST_SFTP_HOME", folder),
        ("DUEBRIDGE_TEST_SFTP_PASSWORD", PASSWORD),
        ("DUEBRIDGE_TEST_SFTP_PASSPHRASE", PASSPHRASE),
    ];
    workspace::ignored_tests("openssh", &variables).inspect_err(|_| eprintln!("{}", server.log()))
}
