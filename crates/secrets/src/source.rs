use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use secrecy::SecretString;

use super::SecretError;

const MAX_BYTES: u64 = 1 << 20;

/// Where the values of named secrets are kept.
pub trait SecretSource: Send + Sync {
    /// The secret's JSON text.
    fn get(&self, name: &str) -> Result<SecretString, SecretError>;
}

/// The file `NAME` or `NAME.json` in a folder, else the variable `NAME` or `DUEBRIDGE_SECRET_NAME`.
#[derive(Debug, Clone)]
pub struct LocalSecrets {
    folder: Option<PathBuf>,
}

impl LocalSecrets {
    pub fn new(folder: Option<&Path>) -> Self {
        Self { folder: folder.map(Path::to_owned) }
    }

    fn find(&self, name: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String, String> {
        let inside = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        if name.is_empty() || !inside || name.contains(['\\', '\0']) {
            return Err("has a name that leads out of the secrets folder. Name a file inside it".into());
        }
        if let Some(folder) = &self.folder {
            for path in [folder.join(name), folder.join(format!("{name}.json"))] {
                match read_text(&path) {
                    Ok(text) => return Ok(text),
                    Err(error) if is_absent(&error) => {}
                    Err(error) => {
                        return Err(format!(
                            "cannot be read from {}: {error}. Make it a UTF-8 file that this user may read",
                            path.display()
                        ));
                    }
                }
            }
        }
        // A shell cannot set a variable called `control-plane`.
        let settable = name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let prefixed = format!("DUEBRIDGE_SECRET_{settable}");
        variable(name).or_else(|| variable(&prefixed)).ok_or_else(|| match &self.folder {
            Some(folder) => format!(
                "was not found. Put its JSON in the file {} or in the variable {prefixed}",
                folder.join(name).display()
            ),
            None => format!("was not found. Give --secrets DIR, or put its JSON in the variable {prefixed}"),
        })
    }
}

impl SecretSource for LocalSecrets {
    fn get(&self, name: &str) -> Result<SecretString, SecretError> {
        self.find(name, |variable| std::env::var(variable).ok())
            .map(SecretString::from)
            .map_err(|problem| SecretError::new(name, problem))
    }
}

fn is_absent(error: &io::Error) -> bool {
    use io::ErrorKind::{IsADirectory, NotADirectory, NotFound};
    matches!(error.kind(), NotFound | NotADirectory | IsADirectory)
}

fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    // Guessing a code page could lock the SAP user out with a wrong password.
    Ok(duebridge_text::decode(&bytes, duebridge_text::UTF_8)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_wins_over_a_variable_and_the_exact_variable_over_the_prefixed_one() {
        let folder = tempfile::tempdir().unwrap();
        let secrets = LocalSecrets::new(Some(folder.path()));
        let prefixed = |name: &str| (name == "DUEBRIDGE_SECRET_CONTROL_PLANE").then(|| "prefixed".to_owned());
        let any = |name: &str| Some(name.to_owned());
        assert_eq!(secrets.find("control-plane", prefixed).unwrap(), "prefixed");
        assert_eq!(secrets.find("control-plane", any).unwrap(), "control-plane");
        std::fs::write(folder.path().join("control-plane.json"), "file").unwrap();
        assert_eq!(secrets.find("control-plane", any).unwrap(), "file");
    }
}
