//! Child processes: run to the end, or kept as a service until dropped.

use std::ffi::OsStr;
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

/// No tool reports home, looks for updates or asks a cloud's metadata service.
const QUIET: &[(&str, &str)] = &[
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("CHECKPOINT_DISABLE", "1"),
    ("DO_NOT_TRACK", "1"),
    ("NPM_CONFIG_AUDIT", "false"),
    ("NPM_CONFIG_FUND", "false"),
    ("NPM_CONFIG_UPDATE_NOTIFIER", "false"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("RUNTIME__DLTHUB_TELEMETRY", "false"),
    ("SAP_UX_FIORI_TOOLS_DISABLE_TELEMETRY", "true"),
    ("SCARF_ANALYTICS", "false"),
    ("SCHEMATHESIS_TELEMETRY", "false"),
];

/// Use this in place of `Command::new`.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.envs(QUIET.iter().copied()).stdin(Stdio::null());
    command
}

/// Runs to the end with its output shown, and fails unless it succeeds.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {}", name(command)))?;
    ensure!(status.success(), "{} ended with {status}", name(command));
    Ok(())
}

/// Runs to the end and gives its standard output. All that it printed is shown only if it fails.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {}", name(command)))?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{} ended with {}\n{stdout}{stderr}", name(command), output.status);
    Ok(stdout.into_owned())
}

fn name(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args().take(3));
    format!("`{}`", words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" "))
}

/// A loopback port that was free a moment ago.
pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

#[allow(unsafe_code)]
pub fn is_root() -> bool {
    // SAFETY: geteuid has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

/// A child in a process group of its own, which ends on drop or with the thread that started it.
pub struct Service {
    name: String,
    child: Child,
    log: NamedTempFile,
}

impl Service {
    /// Starts it with its output going to [`Service::log`].
    #[allow(unsafe_code)]
    pub fn start(command: &mut Command) -> Result<Self> {
        let log = NamedTempFile::new()?;
        command.stdout(log.as_file().try_clone()?).stderr(log.as_file().try_clone()?).process_group(0);
        // Ctrl-C no longer reaches the child's group, and skips our `drop`.
        #[cfg(target_os = "linux")]
        // SAFETY: prctl is safe to call between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
                Ok(())
            });
        }
        let child = command.spawn().with_context(|| format!("cannot start {}", name(command)))?;
        Ok(Self { name: name(command), child, log })
    }

    /// Starts it and waits until it accepts connections on loopback.
    pub fn listening(command: &mut Command, port: u16) -> Result<Self> {
        let mut service = Self::start(command)?;
        service.wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok())?;
        Ok(service)
    }

    /// Fails with the log if the child ends first, or after five minutes.
    pub fn wait_until(&mut self, mut ready: impl FnMut() -> bool) -> Result<()> {
        let started = Instant::now();
        while !ready() {
            if let Some(status) = self.child.try_wait()? {
                bail!("{} ended with {status}\n{}", self.name, self.log());
            }
            ensure!(started.elapsed().as_secs() < 300, "{} did not get ready\n{}", self.name, self.log());
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    /// Waits until it has printed a whole line that `read` makes something of.
    pub fn wait_for_line<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Result<T> {
        let (log, mut found) = (self.log.path().to_owned(), None);
        self.wait_until(|| {
            let printed = std::fs::read_to_string(&log).unwrap_or_default();
            found = printed.split_inclusive('\n').find_map(|line| read(line.strip_suffix('\n')?));
            found.is_some()
        })?;
        found.context("the line has gone")
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    /// Sends the signal to its group, and kills the group if the child is still there after ten seconds.
    #[allow(unsafe_code)]
    pub fn stop(&mut self, signal: i32) {
        for signal in [signal, libc::SIGKILL] {
            if !self.is_running() {
                return;
            }
            // SAFETY: the child has not been reaped, so the id is still that of the group it leads.
            unsafe { libc::killpg(self.child.id().cast_signed(), signal) };
            let sent = Instant::now();
            while self.is_running() && sent.elapsed().as_secs() < 10 {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }

    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.stop(libc::SIGTERM);
    }
}
