//! Outside programs, installed once into a cache folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::process::{command, is_root, output};

/// `DUEBRIDGE_TOOLS`, or `duebridge-tools` in the user's cache folder.
fn cache() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    variable("DUEBRIDGE_TOOLS")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("duebridge-tools")))
        .or_else(|| Some(std::env::home_dir()?.join(".cache/duebridge-tools")))
        .context("there is no home folder. Set DUEBRIDGE_TOOLS to a folder for the test tools")
}

/// Looks on `PATH`, and in `/usr/sbin`, which an ordinary user's `PATH` lacks.
pub fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    folders.map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// Installs those Debian packages that are missing. Without root, it fails and names them.
pub fn debian(packages: &[&str]) -> Result<()> {
    let is_installed = |package: &str| {
        output(command("dpkg-query").args(["-W", "-f=${db:Status-Status}", package]))
            .is_ok_and(|status| status == "installed")
    };
    let missing: Vec<&str> = packages.iter().copied().filter(|package| !is_installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    ensure!(is_root() && find("apt-get").is_some(), "install these first: sudo apt-get install {names}");
    eprintln!("installing {names}");
    let apt = |arguments: &[&str]| {
        let mut apt = command("apt-get");
        apt.env("DEBIAN_FRONTEND", "noninteractive").args(["-qy", "-o", "DPkg::Lock::Timeout=600"]);
        output(apt.args(arguments))
    };
    let install = [&["install", "--no-install-recommends"], &missing[..]].concat();
    apt(&install).or_else(|_| apt(&["update"]).and_then(|_| apt(&install)))?;
    Ok(())
}

/// A conda-forge environment. Gives its `bin` folder.
pub fn conda(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let folder = once(&format!("conda-{name}"), packages, |folder| {
        let micromamba = find("micromamba")
            .with_context(|| format!("install micromamba, which fetches {}", packages.join(" ")))?;
        let flags = ["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge", "-p"];
        output(command(micromamba).args(flags).arg(folder).args(packages))
    })?;
    Ok(folder.join("bin"))
}

/// A Python environment. Gives its `bin` folder.
pub fn python(name: &str, requirements: &[&str]) -> Result<PathBuf> {
    let folder = once(&format!("python-{name}"), requirements, |folder| {
        output(command("python3").args(["-m", "venv"]).arg(folder))?;
        output(
            command(folder.join("bin/pip")).args(["install", "--quiet", "--no-compile"]).args(requirements),
        )
    })?;
    Ok(folder.join("bin"))
}

/// npm packages, with their install scripts off. Gives the `node_modules` folder, for `NODE_PATH`.
pub fn npm(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let folder = once(&format!("npm-{name}"), packages, |folder| {
        fs::create_dir_all(folder)?;
        output(command("npm").args(["install", "--ignore-scripts", "--prefix"]).arg(folder).args(packages))
    })?;
    Ok(folder.join("node_modules"))
}

/// Installs afresh unless the folder holds a finished installation of just these packages.
fn once(name: &str, packages: &[&str], install: impl FnOnce(&Path) -> Result<String>) -> Result<PathBuf> {
    let cache = cache()?;
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join(format!("{name}.lock")))?;
    lock.lock()?;
    let folder = cache.join(name);
    let (stamp, wanted) = (folder.join(".installed"), packages.join(" "));
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
        eprintln!("installing {wanted} into {}", folder.display());
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        install(&folder)?;
        fs::write(stamp, wanted)?;
    }
    Ok(folder)
}
