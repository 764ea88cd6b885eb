//! Every ignored test with `openssh` or `asyncssh` in its name, against real servers.
//!
//! OpenSSH's servers run unprivileged. nss_wrapper and pam_wrapper show them a made-up account, so the machine's own
//! accounts and SSH settings are not involved.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::home::Home;
use crate::process::{Service, command, free_port, output};
use crate::{tools, workspace};

const USER: &str = "dropbox-user";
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
    tools::debian(&["openssh-server", "openssl", "libnss-wrapper", "libpam-wrapper", "putty-tools"])?;
    let home = Home::new()?;
    make_keys(&home)?;
    make_account(&home)?;

    let (port, prompting_port) = (free_port()?, free_port()?);
    let mut plain = sshd(&home, port, "UsePAM no\nKbdInteractiveAuthentication no")?;
    let plain = Service::listening(plain.env("LD_PRELOAD", "libnss_wrapper.so"), port)?;
    // A second server, because pam_wrapper leaves a folder in /tmp for many a connection, and has few names for them.
    let mut prompting = sshd(&home, prompting_port, "UsePAM yes\nPasswordAuthentication no")?;
    prompting.env("LD_PRELOAD", "libpam_wrapper.so libnss_wrapper.so").env("PAM_WRAPPER", "1");
    let prompting = Service::listening(
        prompting.env("PAM_WRAPPER_SERVICE_DIR", home.path().join("pam")),
        prompting_port,
    )?;

    let python = tools::python("asyncssh", &["asyncssh==2.25.0"])?.join("python");
    let script = workspace::root().join("xtask/src/interop/asyncssh_servers.py");
    let mut asyncssh = Service::start(command(python).arg(script).current_dir(home.path()))?;
    let asyncssh_ports = asyncssh.wait_for_line(|line| line.starts_with('{').then(|| line.to_owned()))?;

    let variables = [
        ("DUEBRIDGE_TEST_SFTP_ASYNCSSH_PORTS", &*asyncssh_ports),
        ("DUEBRIDGE_TEST_SFTP_PORT", &*port.to_string()),
        ("DUEBRIDGE_TEST_SFTP_PROMPTING_PORT", &prompting_port.to_string()),
        ("DUEBRIDGE_TEST_SFTP_HOME", &home.path().to_string_lossy()),
        ("DUEBRIDGE_TEST_SFTP_PASSWORD", PASSWORD),
        ("DUEBRIDGE_TEST_SFTP_PASSPHRASE", PASSPHRASE),
    ];
    ["openssh", "asyncssh"]
        .into_iter()
        .try_for_each(|filter| workspace::ignored_tests(filter, &variables))
        .inspect_err(|_| eprintln!("{}{}{}", plain.log(), prompting.log(), asyncssh.log()))
}

fn make_keys(home: &Home) -> Result<()> {
    let mut authorized = String::new();
    for &(name, kind, format, passphrase) in KEYS {
        output(
            home.command("ssh-keygen")
                .args(["-q", "-a1", "-f", name, "-t", kind, "-m", format, "-N", passphrase]),
        )?;
        if name.starts_with("user_") {
            authorized += &fs::read_to_string(home.path().join(format!("{name}.pub")))?;
        }
    }
    output(home.command("puttygen").args(["user_ed25519", "-o", "user_putty"]))?;
    Ok(fs::write(home.path().join("authorized_keys"), authorized)?)
}

fn make_account(home: &Home) -> Result<()> {
    let folder = home.path().display();
    let write = |name: &str, text: String| fs::write(home.path().join(name), text);
    let hash = output(command("openssl").args(["passwd", "-6", PASSWORD]))?;
    write("passwd", format!("{USER}:x:{}:{}::{folder}:/bin/sh\n", home.user, home.group))?;
    write("group", format!("{USER}:x:{}:\n", home.group))?;
    write("shadow", format!("{USER}:{}:20000:0:99999:7:::\n", hash.trim()))?;

    write("passwords", format!("{USER}:{PASSWORD}:sshd\n"))?;
    let files = output(command("dpkg").args(["-L", "libpam-wrapper"]))?;
    let module = files.lines().find(|file| file.ends_with("/pam_matrix.so")).context("no pam_matrix.so")?;
    let rule = |step| format!("{step} required {module} passdb={folder}/passwords\n");
    fs::create_dir(home.path().join("pam"))?;
    Ok(write("pam/sshd", ["auth", "account", "session"].map(rule).concat())?)
}

fn sshd(home: &Home, port: u16, settings: &str) -> Result<Command> {
    let folder = home.path().display();
    let config = home.path().join(format!("sshd-{port}.conf"));
    let common = format!(
        "ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host_ed25519
        HostKey {folder}/host_ecdsa
        HostKey {folder}/host_rsa
        AuthorizedKeysFile {folder}/authorized_keys
        PidFile none
        StrictModes no
        DisableForwarding yes
        MaxStartups 100
        Subsystem sftp internal-sftp
        ForceCommand internal-sftp"
    );
    fs::write(&config, format!("{common}\n{settings}\n"))?;
    let mut sshd =
        home.command(tools::find("sshd").context("the package `openssh-server` brought no `sshd`")?);
    sshd.args(["-D", "-e", "-f"]).arg(config);
    // Newer servers shut out an address whose connections fail, as these tests' do on purpose.
    if output(command(sshd.get_program()).args(["-G", "-f", "/dev/null"]))
        .is_ok_and(|all| all.contains("persourcepenalties"))
    {
        sshd.args(["-o", "PerSourcePenalties no"]);
    }
    for file in ["passwd", "group", "shadow"] {
        sshd.env(format!("NSS_WRAPPER_{}", file.to_uppercase()), home.path().join(file));
    }
    Ok(sshd)
}
