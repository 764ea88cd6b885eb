//! The Lambda's zip.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context;

pub(super) fn take_or_build(given: Option<&Path>) -> anyhow::Result<Vec<u8>> {
    let build = || {
        let built = Command::new("cargo").args(["xtask", "lambda"]).stderr(Stdio::inherit()).output();
        let built = built.ok().filter(|built| built.status.success());
        let path = built
            .context("`cargo xtask lambda` failed. Deploy from a checkout of Duebridge, or give --zip")?;
        anyhow::Ok(PathBuf::from(String::from_utf8(path.stdout)?.trim_end()))
    };
    let path = given.map(Path::to_owned).map_or_else(build, Ok)?;
    let zip = std::fs::read(&path).with_context(|| format!("cannot read --zip {}", path.display()))?;
    anyhow::ensure!(
        zip.starts_with(b"PK"),
        "{} is no zip. Build one with `cargo xtask lambda`",
        path.display()
    );
    Ok(zip)
}
