//! The collector's requests and the sandbox's replies, held to the published format by a validating proxy.

use anyhow::Result;

use crate::{tools, workspace};

const PRISM: &str = "@stoplight/prism-cli@5.14.2";

pub fn run() -> Result<()> {
    let prism = tools::npm("prism", &[PRISM])?.join(".bin/prism");
    workspace::ignored_tests("loader_format::", &[("DUEBRIDGE_TEST_PRISM", &prism.to_string_lossy())])
}
