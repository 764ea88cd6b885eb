#[derive(Debug, thiserror::Error)]
pub(crate) enum SignInError {
    #[error("the sign-in provider gave no usable answer: {0}. Try again, or sign in with a token")]
    Provider(String),
    #[error("{0}")]
    NotAdmitted(String),
}
