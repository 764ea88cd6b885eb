//! Every ignored test with `openssh` in its name, against a real server.
//!
//! The server runs unprivileged. nss_wrapper and pam_wrapper show it made-up accounts, so the machine's own
//! accounts and SSH settings are not involved.

use std::fs;

use anyhow::{Context, Result};

use crate::home::Home;
use crate::process::{Service, command, free_port, output};
use crate::{tools, workspace};

const USERS: [&str; 2] = ["dropbox-user", "prompted-user"];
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
    tools::debian(&["openssh-server", "libnss-wrapper", "libpam-wrapper", "putty-tools"])?;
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
    output(home.command("puttygen").args(["user_ed25519", "-o", "user_putty"]))?;

    let for_each_user = |line: &str| USERS.map(|user| format!("{user}:{line}\n")).concat();
    write("passwd", &for_each_user(&format!("x:{}:{}::{folder}:/bin/sh", home.user, home.group)))?;
    write("group", &for_each_user(&format!("x:{}:", home.group)))?;
    write("passwords", &for_each_user(&format!("{PASSWORD}:sshd")))?;
    let files = output(command("dpkg").args(["-L", "libpam-wrapper"]))?;
    let module = files.lines().find(|file| file.ends_with("/pam_matrix.so")).context("no pam_matrix.so")?;
    fs::create_dir(home.path().join("pam"))?;
    let rules = ["auth", "account", "session"]
        .map(|step| format!("{step} required {module} passdb={folder}/passwords\n"));
    write("pam/sshd", &rules.concat())?;

    let port = free_port()?;
    write(
        "sshd_config",
        &format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_ed25519\nHostKey {folder}/host_ecdsa\n\
             HostKey {folder}/host_rsa\nAuthorizedKeysFile {folder}/authorized_keys\nPidFile none\nStrictModes no\n\
             UsePAM yes\nKbdInteractiveAuthentication no\nDisableForwarding yes\nMaxStartups 100\n\
             Subsystem sftp internal-sftp\nForceCommand internal-sftp\n\
             Match User prompted-user\nPasswordAuthentication no\nKbdInteractiveAuthentication yes\n"
        ),
    )?;
    let mut sshd =
        home.command(tools::find("sshd").context("the package `openssh-server` brought no `sshd`")?);
    sshd.args(["-D", "-e", "-f", &format!("{folder}/sshd_config")]);
    sshd.env("LD_PRELOAD", "libpam_wrapper.so libnss_wrapper.so").env("PAM_WRAPPER", "1");
    sshd.env("PAM_WRAPPER_SERVICE_DIR", home.path().join("pam"));
    for file in ["passwd", "group"] {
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
