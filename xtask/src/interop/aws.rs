//! The AWS stack on moto and OpenTofu. The rig and the story are in `xtask/aws`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::process::{Service, command, free_port, output, run};
use crate::{lambda, tools, workspace};

const MOTO: &[&str] = &["moto[server]==5.2.7", "pytest>=8"];
const ASL_VALIDATOR: &str = "asl-validator@4.0.0";
const TOFU: &[&str] =
    &["opentofu=1.11.5", "terraform-provider-aws=6.46.0", "terraform-provider-http=3.6.0", "tflint"];

/// moto on loopback, until it is dropped.
pub struct Moto {
    url: String,
    _server: Service,
}

impl Moto {
    pub fn start() -> Result<Self> {
        let port = free_port()?;
        let server = Service::listening(python()?.args(["-m", "rig.server", &port.to_string()]), port)?;
        Ok(Self { url: format!("http://127.0.0.1:{port}"), _server: server })
    }

    /// What tells the tests of this server.
    pub fn variable(&self) -> (&str, &str) {
        ("DUEBRIDGE_TEST_MOTO", &self.url)
    }
}

/// The contracts of the store and the archive, and what earlier releases left in a stack.
pub fn store() -> Result<()> {
    workspace::ignored_tests("tests::moto::", &[Moto::start()?.variable()])
}

/// The module's form, and its translation of crons.
pub fn module() -> Result<()> {
    let tofu = Tofu::install()?;
    let module = workspace::root().join("deploy/aws");
    run(tofu.command("tofu").args(["fmt", "-check", "-diff", "-recursive"]).current_dir(&module))?;
    run(tofu.command("tflint").arg("--recursive").current_dir(&module))?;
    let example = tofu.copy_of_module()?.join("example");
    output(tofu.command("tofu").arg("init").current_dir(&example))?;
    run(tofu.command("tofu").args(["validate", "-no-color"]).current_dir(&example))?;
    workspace::ignored_tests("tests::cron::", &tofu.variables())
}

/// A stack's whole life, with the real programs and the real `bootstrap`.
pub fn story() -> Result<()> {
    let validator = tools::npm("asl-validator", &[ASL_VALIDATOR])?.join(".bin/asl-validator");
    let mut pytest = python()?;
    pytest.args(["-m", "pytest", "tests"]).env("DUEBRIDGE_TEST_ASL_VALIDATOR", validator);
    run_with_stack(&mut pytest, &workspace::binary_of("duebridge-aws", lambda::BINARY)?)
}

/// Runs a script that deploys this `bootstrap` with `tests/world.py`.
pub fn run_with_stack(script: &mut Command, bootstrap: &Path) -> Result<()> {
    let tofu = Tofu::install()?;
    let zip = tofu.folder.path().join("lambda.zip");
    lambda::pack(bootstrap, &zip)?;
    run(script.envs(tofu.variables()).envs([
        ("DUEBRIDGE_TEST_BINARY", workspace::binary()?),
        ("DUEBRIDGE_TEST_CLI", workspace::binary_of("duebridge-aws", "duebridge-aws")?),
        ("DUEBRIDGE_TEST_ZIP", zip),
        ("DUEBRIDGE_TEST_ROOT", tofu.copy_of_module()?.join("example")),
    ]))
}

/// Python in `xtask/aws`, with none of the user's AWS settings.
pub fn python() -> Result<Command> {
    let mut python = command(tools::python("moto", MOTO)?.join("python"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")) {
        python.env_remove(name);
    }
    python.envs([
        ("AWS_ACCESS_KEY_ID", "testing"),
        ("AWS_SECRET_ACCESS_KEY", "testing"),
        ("AWS_REGION", "eu-central-1"),
        ("AWS_DEFAULT_REGION", "eu-central-1"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ("PYTHONDONTWRITEBYTECODE", "1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    python.current_dir(workspace::root().join("xtask/aws"));
    Ok(python)
}

/// OpenTofu, which takes its providers from a local mirror and asks no registry.
struct Tofu {
    folder: TempDir,
    path: String,
    settings: String,
}

impl Tofu {
    fn install() -> Result<Self> {
        let bin = tools::conda("tofu", TOFU)?;
        let folder = tempfile::tempdir()?;
        // The packages lay the providers out under Terraform's host name.
        let (packaged, mirror) = (bin.join("../plugins/registry.terraform.io"), folder.path().join("mirror"));
        for file in files_under(&packaged)? {
            let platform = file.parent().context("a provider has a folder")?;
            let link = mirror.join("registry.opentofu.org").join(platform.strip_prefix(&packaged)?);
            fs::create_dir_all(link.parent().context("a platform has a version")?)?;
            std::os::unix::fs::symlink(platform, link)?;
        }
        let settings = folder.path().join("tofurc");
        fs::write(
            &settings,
            format!("provider_installation {{\n  filesystem_mirror {{ path = {mirror:?} }}\n}}\n"),
        )?;
        let path = format!("{}:{}", bin.display(), std::env::var("PATH")?);
        Ok(Self { folder, path, settings: settings.display().to_string() })
    }

    fn variables(&self) -> [(&str, &str); 4] {
        [
            ("PATH", &self.path),
            ("TF_CLI_CONFIG_FILE", &self.settings),
            ("CHECKPOINT_DISABLE", "1"),
            ("TFLINT_DISABLE_VERSION_CHECK", "1"),
        ]
    }

    fn command(&self, program: &str) -> Command {
        let mut command = command(program);
        command.envs(self.variables());
        command
    }

    /// So that no state and no lock file is left in the checkout.
    fn copy_of_module(&self) -> Result<PathBuf> {
        let (module, copy) = (workspace::root().join("deploy/aws"), self.folder.path().join("module"));
        for file in
            files_under(&module)?.iter().filter(|file| file.extension().is_some_and(|end| end == "tf"))
        {
            let target = copy.join(file.strip_prefix(&module)?);
            fs::create_dir_all(target.parent().context("a file has a folder")?)?;
            fs::copy(file, target)?;
        }
        Ok(copy)
    }
}

fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        files.extend(if path.is_dir() { files_under(&path)? } else { vec![path] });
    }
    Ok(files)
}
