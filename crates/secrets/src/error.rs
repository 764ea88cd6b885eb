#[derive(Debug, Clone, thiserror::Error)]
#[error("the secret `{name}` {problem}")]
pub struct SecretError {
    name: String,
    problem: String,
}

impl SecretError {
    /// `problem` continues "the secret `name` ..." with the cause and the remedy.
    pub fn new(name: &str, problem: impl Into<String>) -> Self {
        Self { name: name.to_owned(), problem: problem.into() }
    }
}
