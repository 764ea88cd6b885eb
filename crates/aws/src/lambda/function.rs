//! One function's settings, and the collector's host that it can build from them.

use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use duebridge_clock::SystemClock;
use duebridge_collector::{Host, Next, RunError};
use duebridge_config::DesiredState;
use duebridge_engine::store::Archive;
use duebridge_secrets::LoaderSecret;

use crate::environment::variable;
use crate::{Aws, AwsError, DynamoStore, S3Archive, SecretsManager, dynamo};

const DESIRED_STATE: &str = "config/desired-state.json";
/// Nothing renews the lease while a step hangs until Lambda's 15 minutes are up and is called again.
const STEP_LEASE: Duration = Duration::from_secs(20 * 60);

/// What `functions.tf` tells a function through its environment.
pub(crate) struct Settings {
    /// `None` for the operator's function.
    pub step: Option<Next>,
    pub step_time: Duration,
    pub state_machine: String,
    pub table: String,
    pub shards: u8,
    pub bucket: String,
}

impl Settings {
    fn from_environment() -> Result<Self, AwsError> {
        let name: String = setting("DUEBRIDGE_FUNCTION")?;
        let step = match name.as_str() {
            "operator" => None,
            step => Some(serde_json::from_value(step.into()).map_err(|_| unusable("DUEBRIDGE_FUNCTION"))?),
        };
        Ok(Self {
            step,
            step_time: Duration::from_secs(setting("DUEBRIDGE_STEP_SECONDS")?),
            state_machine: setting("DUEBRIDGE_STATE_MACHINE")?,
            table: setting("DUEBRIDGE_TABLE")?,
            shards: setting("DUEBRIDGE_STATE_SHARDS")?,
            bucket: setting("DUEBRIDGE_BUCKET")?,
        })
    }
}

pub(crate) struct Function {
    pub settings: Settings,
    aws: Aws,
    store: OnceLock<Arc<DynamoStore>>,
    archive: Arc<S3Archive>,
}

impl Function {
    pub fn new(aws: Aws, settings: Settings) -> Self {
        let archive = Arc::new(S3Archive::new(aws.clone(), &settings.bucket));
        Self { settings, aws, store: OnceLock::new(), archive }
    }

    pub fn from_environment() -> Result<Self, AwsError> {
        let settings = Settings::from_environment()?;
        let aws = Aws::from_environment(None)?;
        Ok(Self::new(aws, settings))
    }

    pub fn store(&self) -> Result<&Arc<DynamoStore>, RunError> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let store = dynamo::open(self.aws.clone(), &self.settings.table, self.settings.shards)?;
        Ok(self.store.get_or_init(|| Arc::new(store)))
    }

    /// On the desired state as last applied, and connected to nothing yet.
    pub fn host(&self) -> Result<Host, RunError> {
        let unusable = |cause: &dyn std::fmt::Display| {
            RunError::Config(format!(
                "{DESIRED_STATE} in the stack's bucket is unusable: {cause}. Deploy again"
            ))
        };
        let document = self.archive.get(DESIRED_STATE)?.ok_or_else(|| unusable(&"it is not there"))?;
        let config = DesiredState::parse(&document).map_err(|invalid| unusable(&invalid))?;
        let (format, archive) = (duebridge_targets::format(&config.delivery), &self.archive);
        let mut host = Host::new(
            config,
            self.store()?.clone(),
            archive.clone(),
            archive.clone(),
            format,
            Arc::new(SystemClock),
        );
        if self.settings.step.is_some() {
            host.only = self.settings.step;
            host.lease_ttl = STEP_LEASE;
            host.overlap = None;
            host.heartbeat = false;
            // DynamoDB is read with many requests side by side, which takes many keys at once.
            host.slice = usize::MAX;
        }
        Ok(host)
    }

    pub fn secrets(&self) -> SecretsManager {
        SecretsManager::new(&self.aws)
    }

    /// Reads the one secret that a kind of step needs.
    pub fn connect(&self, host: &mut Host, step: Next) -> Result<(), RunError> {
        match step {
            Next::Collect => host.connect_sap(&self.secrets()),
            Next::Report => host.connect_control(&self.secrets()),
            Next::Deliver => {
                let DesiredState { delivery, retry, secrets, .. } = &host.config;
                let secret = LoaderSecret::load(&self.secrets(), &secrets.loader)?;
                let (_, loader) = duebridge_targets::delivery(delivery, retry, secret, host.clock.clone())?;
                host.loader = Some(loader);
                Ok(())
            }
            Next::Transform | Next::Done => Ok(()),
        }
    }
}

fn setting<T: FromStr>(name: &str) -> Result<T, AwsError> {
    variable(name).and_then(|text| text.parse().ok()).ok_or_else(|| unusable(name))
}

fn unusable(name: &str) -> AwsError {
    AwsError::Setup(format!(
        "{name} is missing or wrong. This program is the `bootstrap` of the stack in deploy/aws"
    ))
}
