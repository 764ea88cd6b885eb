//! One function's settings, and the collector's host that it can build from them.

use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use duebridge_clock::{LimitedClock, SystemClock};
use duebridge_collector::operator::Checked;
use duebridge_collector::{Host, Next, RunError};
use duebridge_config::DesiredState;
use duebridge_control_api::{Mapping, RequestKind};
use duebridge_engine::store::Archive;
use duebridge_secrets::{LoaderSecret, SapSecret};
use duebridge_source_odata::Client;
use duebridge_targets::ApiTarget;
use jiff::Timestamp;

use crate::environment::variable;
use crate::executions::Executions;
use crate::invoke::Invoker;
use crate::sandbox::EmbeddedSandbox;
use crate::wire::Command;
use crate::{Aws, AwsError, DynamoStore, S3Archive, SecretsManager, dynamo};

const DESIRED_STATE: &str = "config/desired-state.json";
/// Nothing renews the lease while a step hangs until Lambda's 15 minutes are up and is called again.
const STEP_LEASE: Duration = Duration::from_secs(20 * 60);
/// Between the end of the last request to SAP or the Loader and Lambda's time-out, for saving what it has brought.
const TIME_TO_SAVE: Duration = Duration::from_secs(120);
/// How long `check` waits for another function that has been idle.
const PATIENCE: Duration = Duration::from_secs(8 * 60);

/// The two deadlines of one invocation.
#[derive(Clone, Copy)]
pub(crate) struct Time {
    /// No further page, batch or chunk is begun after this.
    pub soft: Timestamp,
    /// Every request to SAP or the Loader, and every wait, ends by this.
    pub hard: Timestamp,
}

impl Time {
    /// Lambda kills the function at `timeout`.
    pub fn new(step_time: Duration, timeout: Timestamp) -> Self {
        let hard = timeout.checked_sub(TIME_TO_SAVE).unwrap_or(timeout);
        Self { soft: Timestamp::now().checked_add(step_time).unwrap_or(hard).min(hard), hard }
    }
}

/// Has the function of a stage try what it uses.
pub(crate) type CheckStage = dyn Fn(Next, &Mapping) -> Result<Checked, RunError> + Send + Sync;

/// What `functions.tf` tells a function through its environment.
pub(crate) struct Settings {
    /// `None` for the operator's function.
    pub step: Option<Next>,
    pub step_time: Duration,
    pub state_machine: String,
    pub table: String,
    pub shards: u8,
    pub bucket: String,
    /// The guarded kinds of request that the customer has allowed.
    pub allowed_requests: Vec<RequestKind>,
}

impl Settings {
    fn from_environment() -> Result<Self, AwsError> {
        let name: String = setting("DUEBRIDGE_FUNCTION")?;
        let step = match name.as_str() {
            "operator" => None,
            step => Some(serde_json::from_value(step.into()).map_err(|_| unusable("DUEBRIDGE_FUNCTION"))?),
        };
        let allowed = variable("DUEBRIDGE_ALLOW_REQUESTS").unwrap_or_default();
        let allowed = allowed.split_terminator(',').map(|name| serde_json::from_value(name.into()));
        Ok(Self {
            allowed_requests: allowed
                .collect::<Result<_, _>>()
                .map_err(|_| unusable("DUEBRIDGE_ALLOW_REQUESTS"))?,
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
    pub archive: Arc<S3Archive>,
    pub check_stage: Box<CheckStage>,
}

impl Function {
    pub fn new(aws: Aws, settings: Settings, check_stage: Box<CheckStage>) -> Self {
        let archive = Arc::new(S3Archive::new(aws.clone(), &settings.bucket));
        Self { settings, aws, store: OnceLock::new(), archive, check_stage }
    }

    pub fn from_environment() -> Result<Self, AwsError> {
        let settings = Settings::from_environment()?;
        let aws = Aws::from_environment(None)?;
        let (for_checks, prefix) = (aws.clone(), setting::<String>("DUEBRIDGE_FUNCTION_PREFIX")?);
        let check_stage = move |stage: Next, mapping: &Mapping| {
            let invoker = Invoker::new(for_checks.clone(), PATIENCE, |news| tracing::info!("{news}"));
            let function = format!("{prefix}{}", format!("{stage:?}").to_lowercase());
            invoker.ask(&function, &Command::CheckStage(mapping.clone()))
        };
        Ok(Self::new(aws, settings, Box::new(check_stage)))
    }

    pub fn executions(&self) -> Executions {
        Executions::new(&self.aws, &self.settings.state_machine)
    }

    pub fn store(&self) -> Result<&Arc<DynamoStore>, RunError> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let store = dynamo::open(self.aws.clone(), &self.settings.table, self.settings.shards)?;
        Ok(self.store.get_or_init(|| Arc::new(store)))
    }

    /// On the desired state as last applied, and connected to nothing yet.
    pub fn host(&self, time: Time) -> Result<Host, RunError> {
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
            Arc::new(LimitedClock { clock: Arc::new(SystemClock), end: time.hard }),
        );
        if self.settings.step.is_some() {
            host.only = self.settings.step;
            host.lease_ttl = STEP_LEASE;
            host.overlap = None;
            host.heartbeat = false;
            // DynamoDB is read with many requests side by side, which takes many keys at once.
            host.slice = usize::MAX;
        }
        if let Some(sandbox) = EmbeddedSandbox::of(&host.config, archive.clone()) {
            self.connect_sandbox(&mut host, Arc::new(sandbox))?;
        }
        Ok(host)
    }

    /// The secrets are read as in any other stack, so that a trial shows whether the roles may.
    fn connect_sandbox(&self, host: &mut Host, sandbox: Arc<EmbeddedSandbox>) -> Result<(), RunError> {
        let DesiredState { sap, delivery, retry, secrets, .. } = &host.config;
        if matches!(host.only, None | Some(Next::Collect)) {
            let secret = SapSecret::load(&self.secrets(), &secrets.sap)?;
            host.sap = Some(Arc::new(Client::new(sap, retry, secret, sandbox.clone(), host.clock.clone())?));
        }
        if matches!(host.only, None | Some(Next::Deliver)) {
            let secret = LoaderSecret::load(&self.secrets(), &secrets.loader)?;
            host.loader =
                Some(Arc::new(ApiTarget::new(delivery, retry, secret, sandbox, host.clock.clone())?));
        }
        Ok(())
    }

    pub fn secrets(&self) -> SecretsManager {
        SecretsManager::new(&self.aws)
    }

    /// Reads the one secret that a kind of step needs.
    pub fn connect(&self, host: &mut Host, step: Next) -> Result<(), RunError> {
        match step {
            Next::Collect if host.sap.is_none() => host.connect_sap(&self.secrets()),
            Next::Report => host.connect_control(&self.secrets()),
            Next::Deliver if host.loader.is_none() => {
                let DesiredState { delivery, retry, secrets, .. } = &host.config;
                let secret = LoaderSecret::load(&self.secrets(), &secrets.loader)?;
                let (_, loader) = duebridge_targets::delivery(delivery, retry, secret, host.clock.clone())?;
                host.loader = Some(loader);
                Ok(())
            }
            _ => Ok(()),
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
