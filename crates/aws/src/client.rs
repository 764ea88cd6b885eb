//! Signed calls to AWS, with retries.

use std::sync::Arc;
use std::time::Duration;

use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use duebridge_clock::{Clock, SystemClock};
use duebridge_http_client::{Method, Request, Response, Transport, TransportError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::AwsError;
use crate::credentials::{self, CredentialSource};
use crate::error::is_throttling;

/// With [`Aws::back_off`] this waits out about 40 seconds of throttling.
pub(crate) const ATTEMPTS: u32 = 12;
/// An address that cannot be reached should be reported soon.
const ATTEMPTS_WITHOUT_ANSWER: u32 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Service {
    DynamoDb,
    Lambda,
    S3,
    SecretsManager,
    StepFunctions,
}

impl Service {
    /// The same in host names, signatures and IAM actions.
    fn name(self) -> &'static str {
        match self {
            Self::DynamoDb => "dynamodb",
            Self::Lambda => "lambda",
            Self::S3 => "s3",
            Self::SecretsManager => "secretsmanager",
            Self::StepFunctions => "states",
        }
    }
}

/// One request, before it is signed.
pub(crate) struct Call<'a> {
    pub service: Service,
    pub action: &'a str,
    pub method: Method,
    pub url: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    pub body: &'a [u8],
}

impl Call<'_> {
    fn iam_action(&self) -> String {
        format!("{}:{}", self.service.name(), self.action)
    }

    pub(crate) fn garbled(&self) -> AwsError {
        AwsError::Garbled { action: self.iam_action() }
    }
}

/// An identity in one region of AWS.
#[derive(Clone)]
pub(crate) struct Aws {
    transport: Arc<dyn Transport>,
    clock: Arc<dyn Clock>,
    credentials: Arc<CredentialSource>,
    region: String,
    endpoint: Option<String>,
}

impl Aws {
    /// Takes the credentials, the endpoint and, unless it is given, the region from where the AWS CLI does.
    pub fn from_environment(transport: Arc<dyn Transport>, region: Option<String>) -> Result<Self, AwsError> {
        let region = region.map_or_else(credentials::region, Ok)?;
        let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        if region.is_empty() || !region.bytes().all(allowed) {
            return Err(AwsError::Setup(format!("`{region}` is no AWS region. Write it like eu-central-1")));
        }
        Ok(Self {
            transport,
            clock: Arc::new(SystemClock),
            credentials: Arc::new(CredentialSource::from_environment()),
            region,
            endpoint: credentials::variable("AWS_ENDPOINT_URL")
                .map(|url| url.trim_end_matches('/').to_owned()),
        })
    }

    /// For a stand-in at `endpoint` that checks no signature.
    #[cfg(test)]
    pub(crate) fn stand_in(
        transport: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
        endpoint: Option<&str>,
    ) -> Self {
        Self {
            transport,
            clock,
            credentials: Arc::new(CredentialSource::fixed("testing", "testing", None)),
            region: "eu-central-1".into(),
            endpoint: endpoint.map(str::to_owned),
        }
    }

    pub(crate) fn clock(&self) -> &dyn Clock {
        &*self.clock
    }

    /// Without a closing slash.
    pub(crate) fn url(&self, service: Service) -> String {
        self.endpoint.clone().unwrap_or_else(|| format!("https://{}", self.host(service)))
    }

    /// Without a closing slash. A stand-in has no host name for each bucket.
    pub(crate) fn bucket_url(&self, bucket: &str) -> String {
        match &self.endpoint {
            Some(endpoint) => format!("{endpoint}/{bucket}"),
            None => format!("https://{bucket}.{}", self.host(Service::S3)),
        }
    }

    fn host(&self, service: Service) -> String {
        let domain = match self.region.split('-').next() {
            Some("cn") => "amazonaws.com.cn",
            Some("eusc") => "amazonaws.eu",
            _ => "amazonaws.com",
        };
        format!("{}.{}.{domain}", service.name(), self.region)
    }

    /// Waits before another attempt, for a random time so that parallel callers drift apart.
    pub(crate) fn back_off(&self, failed_attempts: u32) {
        let longest = (25u64 << failed_attempts.min(10)).min(10_000);
        self.clock.sleep(Duration::from_millis(fastrand::u64(longest / 2..=longest)));
    }

    /// Calls an action of a service that speaks AWS's JSON protocol.
    pub(crate) fn json<T: DeserializeOwned>(
        &self,
        service: Service,
        action: &str,
        input: &impl Serialize,
    ) -> Result<T, AwsError> {
        let (prefix, content_type) = match service {
            Service::DynamoDb => ("DynamoDB_20120810", "application/x-amz-json-1.0"),
            Service::StepFunctions => ("AWSStepFunctions", "application/x-amz-json-1.0"),
            _ => (service.name(), "application/x-amz-json-1.1"),
        };
        let call = Call {
            service,
            action,
            method: Method::Post,
            url: &format!("{}/", self.url(service)),
            headers: &[("content-type", content_type), ("x-amz-target", &format!("{prefix}.{action}"))],
            body: &serde_json::to_vec(input).map_err(|error| AwsError::Setup(error.to_string()))?,
        };
        serde_json::from_slice(&self.send(&call)?.body).map_err(|_| call.garbled())
    }

    /// Sends a call that is safe to repeat, and repeats it while the trouble is passing.
    pub(crate) fn send(&self, call: &Call<'_>) -> Result<Response, AwsError> {
        let (mut failed, mut unanswered) = (0, 0);
        loop {
            failed += 1;
            match self.send_once(call) {
                Err(AwsError::Unanswered { .. }) if unanswered + 1 < ATTEMPTS_WITHOUT_ANSWER => {
                    unanswered += 1
                }
                Err(AwsError::Refused { status, code, .. })
                    if failed < ATTEMPTS && is_passing(status, &code) => {}
                settled => return settled,
            }
            self.back_off(failed);
        }
    }

    pub(crate) fn send_once(&self, call: &Call<'_>) -> Result<Response, AwsError> {
        let signature = self.signature(call)?;
        let mut headers = call.headers.to_vec();
        headers.extend(signature.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let request = Request { method: call.method, url: call.url, headers: &headers, body: call.body };
        match self.transport.call(&request) {
            Ok(response) if (200..300).contains(&response.status) => Ok(response),
            Ok(response) => Err(refusal(call, &response)),
            Err(TransportError::Transient(cause) | TransportError::TimedOut(cause)) => {
                Err(AwsError::Unanswered { action: call.iam_action(), cause })
            }
            Err(lasting) => Err(AwsError::Setup(format!("{} failed: {lasting}", call.iam_action()))),
        }
    }

    fn signature(&self, call: &Call<'_>) -> Result<Vec<(String, String)>, AwsError> {
        let unsignable = |error: &dyn std::error::Error| {
            AwsError::Setup(format!("a request could not be signed ({error}). Check AWS_ENDPOINT_URL"))
        };
        let mut settings = SigningSettings::default();
        if call.service == Service::S3 {
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        }
        let identity = self.credentials.current()?.into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(call.service.name())
            .time(self.clock.now().try_into().map_err(|error| unsignable(&error))?)
            .settings(settings)
            .build()
            .map_err(|error| unsignable(&error))?;
        let method = match call.method {
            Method::Get => "GET",
            Method::Post => "POST",
            Method::Put => "PUT",
            Method::Patch => "PATCH",
            Method::Delete => "DELETE",
        };
        let signed = SignableRequest::new(
            method,
            call.url,
            call.headers.iter().copied(),
            SignableBody::Bytes(call.body),
        )
        .and_then(|request| sign(request, &parameters.into()))
        .map_err(|error| unsignable(&error))?;
        Ok(signed.output().headers().map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}

fn is_passing(status: u16, code: &str) -> bool {
    status >= 500
        || is_throttling(status, code)
        || matches!(code, "RequestTimeout" | "TransactionInProgressException")
}

/// An error reply, in any of the spellings that the five services use.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fault {
    #[serde(rename = "__type", alias = "Code")]
    code: Option<String>,
    #[serde(alias = "Message")]
    message: Option<String>,
    #[serde(rename = "CancellationReasons")]
    reasons: Vec<Fault>,
}

fn refusal(call: &Call<'_>, response: &Response) -> AwsError {
    let fault: Fault = serde_json::from_slice(&response.body)
        .or_else(|_| quick_xml::de::from_reader(response.body.as_slice()))
        .unwrap_or_default();
    let code = fault.code.as_deref().or(response.header("x-amzn-errortype"));
    // A code may stand between a namespace and an address: `com.amazon#Code:http://...`.
    let code = code.and_then(|code| code.split(':').next()?.rsplit('#').next());
    let code = code.map_or_else(|| format!("status {}", response.status), str::to_owned);
    // A complaint about the signature quotes the signed request, session token included.
    let message = fault.message.as_deref().and_then(|text| text.lines().next()).unwrap_or("no reason given");
    AwsError::Refused {
        action: call.iam_action(),
        status: response.status,
        code,
        message: message.trim_end_matches('.').to_owned(),
        reasons: fault.reasons.into_iter().map(|reason| reason.code.unwrap_or_default()).collect(),
    }
}
