//! The SDK's settings, and its calls made blocking.

use std::error::Error;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{AppName, BehaviorVersion, ConfigLoader, Region, SdkConfig};
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};
use duebridge_clock::{Clock, SystemClock};
use duebridge_http_client::{HttpTransport, Limits, Tls, Transport};
use tokio::runtime::Runtime;

use crate::AwsError;
use crate::connector::http_client;
use crate::environment::variable;

/// With the waits between them, these outlast about half a minute of throttling.
pub(crate) const ATTEMPTS: u32 = 12;
const FIRST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const CONNECT_TIME: Duration = Duration::from_secs(3);
/// AWS answers in milliseconds, so an attempt that hangs is best made again soon.
const ATTEMPT_TIME: Duration = Duration::from_secs(30);
/// For a call with all its attempts, so that it fits into the time that a Lambda has after a step's deadline.
const CALL_TIME: Duration = Duration::from_secs(100);

/// It has no thread of its own. Whichever threads wait for a call drive it.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("the operating system provides an event queue")
});

/// An identity in one region of AWS.
#[derive(Clone)]
pub(crate) struct Aws {
    pub config: SdkConfig,
    clock: Arc<dyn Clock>,
}

impl Aws {
    /// Takes the credentials, the endpoint and, unless it is given, the region from the SDK's default chains.
    pub fn from_environment(region: Option<String>) -> Result<Self, AwsError> {
        let tls = trusted_authorities()?;
        let mut loader = loader(move |limits| Arc::new(HttpTransport::new(&tls, limits)), LONGEST_WAIT);
        if let Some(region) =
            region.or_else(|| variable("AWS_REGION")).or_else(|| variable("AWS_DEFAULT_REGION"))
        {
            loader = loader.region(Region::new(region));
        }
        let config = RUNTIME.block_on(loader.load());
        let unset = || AwsError::Setup("no AWS region is set. Give --region, or set AWS_REGION".into());
        let region: &str = config.region().ok_or_else(unset)?.as_ref();
        let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        if region.is_empty() || !region.bytes().all(allowed) {
            return Err(AwsError::Setup(format!("`{region}` is no AWS region. Write it like eu-central-1")));
        }
        Ok(Self { config, clock: Arc::new(SystemClock) })
    }

    /// For a stand-in behind `transport`. It reads no variable and no file, and hardly waits between attempts.
    #[cfg(test)]
    pub(crate) fn stand_in(
        transport: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
        endpoint: Option<&str>,
    ) -> Self {
        let credentials = aws_sdk_sts::config::Credentials::new("testing", "testing", None, None, "test");
        let mut loader = loader(move |_| transport.clone(), Duration::from_millis(1))
            .empty_test_environment()
            .credentials_provider(credentials)
            .region("eu-central-1");
        if let Some(endpoint) = endpoint {
            loader = loader.endpoint_url(endpoint);
        }
        Self { config: RUNTIME.block_on(loader.load()), clock }
    }

    pub(crate) fn clock(&self) -> &dyn Clock {
        &*self.clock
    }

    /// Waits before work that the SDK does not repeat by itself, such as the rest of a batch. The time is random,
    /// so that parallel callers drift apart.
    pub(crate) fn back_off(&self, failed_attempts: u32) {
        let longest = (FIRST_WAIT * (1 << failed_attempts.min(10)) / 2).min(LONGEST_WAIT);
        self.clock.sleep(longest.mul_f64(0.5 + fastrand::f64() / 2.0));
    }

    /// The account that the credentials belong to.
    pub(crate) fn account(&self) -> Result<String, AwsError> {
        let action = "sts:GetCallerIdentity";
        let identity = call(action, aws_sdk_sts::Client::new(&self.config).get_caller_identity().send())?;
        identity.account.ok_or(AwsError::Garbled { action })
    }
}

/// Waits for a call of the SDK. `action` is its name in IAM, such as `s3:PutObject`.
pub(crate) fn call<T, E: ProvideErrorMetadata + Error + 'static>(
    action: &'static str,
    sent: impl Future<Output = Result<T, SdkError<E>>>,
) -> Result<T, AwsError> {
    wait(sent).map_err(|error| AwsError::of(action, &error))
}

/// Blocks this thread until the SDK is done.
pub(crate) fn wait<T>(future: impl Future<Output = T>) -> T {
    // The SDK's futures are large, and a thread's stack is small.
    RUNTIME.block_on(Box::pin(future))
}

fn loader(
    transport: impl Fn(Limits) -> Arc<dyn Transport> + Send + Sync + 'static,
    longest_wait: Duration,
) -> ConfigLoader {
    let retry = RetryConfig::standard().with_max_attempts(ATTEMPTS);
    let timeouts = TimeoutConfig::builder().connect_timeout(CONNECT_TIME).read_timeout(ATTEMPT_TIME);
    aws_config::defaults(BehaviorVersion::latest())
        .http_client(http_client(transport))
        .app_name(AppName::new("duebridge").expect("the name is of letters"))
        .retry_config(retry.with_initial_backoff(FIRST_WAIT).with_max_backoff(longest_wait))
        .timeout_config(timeouts.operation_timeout(CALL_TIME).build())
        // The transport sends and receives whole bodies, under its own time-out.
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
}

/// As in the AWS CLI, the authorities in `AWS_CA_BUNDLE` take the place of the usual ones.
fn trusted_authorities() -> Result<Tls, AwsError> {
    let Some(path) = variable("AWS_CA_BUNDLE") else { return Ok(Tls::default()) };
    let unusable = |cause: &dyn std::fmt::Display| {
        AwsError::Setup(format!("AWS_CA_BUNDLE names {path}: {cause}. Name a PEM file of certificates"))
    };
    let pem = std::fs::read(&path).map_err(|error| unusable(&error))?;
    Tls::from_pem(Some(&String::from_utf8_lossy(&pem)), None, None).map_err(|_| unusable(&"it holds none"))
}
