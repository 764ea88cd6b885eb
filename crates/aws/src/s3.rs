use duebridge_engine::store::{Archive, StoreError, check_blob_name};
use duebridge_http_client::{Method, Response, URL_ESCAPED};
use percent_encoding::utf8_percent_encode;
use serde::Deserialize;

use crate::client::{Call, Service};
use crate::{Aws, AwsError};

const NAMES_PER_LISTING: usize = 1000;

/// Blobs as the objects of one bucket, each under its own name. The bucket's rules expire and encrypt them.
pub(crate) struct S3Archive {
    aws: Aws,
    url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    is_truncated: bool,
    next_continuation_token: Option<String>,
    #[serde(default)]
    contents: Vec<Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    key: String,
}

impl S3Archive {
    pub fn new(aws: Aws, bucket: &str) -> Self {
        Self { url: aws.bucket_url(bucket), aws }
    }

    /// `name` has been checked, so it needs no escaping and cannot address the bucket itself.
    fn object(&self, action: &str, method: Method, name: &str, body: &[u8]) -> Result<Response, AwsError> {
        let url = &format!("{}/{name}", self.url);
        let headers = &[("content-type", "application/octet-stream")];
        self.aws.send(&Call { service: Service::S3, action, method, url, headers, body })
    }

    fn listing(&self, prefix: &str, from: Option<(&str, &str)>, most: usize) -> Result<Listing, AwsError> {
        let mut url = format!(
            "{}/?list-type=2&max-keys={most}&prefix={}",
            self.url,
            utf8_percent_encode(prefix, URL_ESCAPED)
        );
        if let Some((parameter, value)) = from {
            url += &format!("&{parameter}={}", utf8_percent_encode(value, URL_ESCAPED));
        }
        let call = Call {
            service: Service::S3,
            action: "ListBucket",
            method: Method::Get,
            url: &url,
            headers: &[],
            body: &[],
        };
        quick_xml::de::from_reader(self.aws.send(&call)?.body.as_slice()).map_err(|_| call.garbled())
    }
}

impl Archive for S3Archive {
    fn put(&self, name: &str, bytes: &[u8]) -> Result<(), StoreError> {
        check_blob_name(name)?;
        self.object("PutObject", Method::Put, name, bytes)?;
        Ok(())
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        check_blob_name(name)?;
        match self.object("GetObject", Method::Get, name, &[]) {
            Ok(response) => Ok(Some(response.body)),
            // A missing bucket is a 404 too, and must not read as an empty outbox.
            Err(error) if error.code() == Some("NoSuchKey") => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn delete(&self, name: &str) -> Result<(), StoreError> {
        check_blob_name(name)?;
        self.object("DeleteObject", Method::Delete, name, &[])?;
        Ok(())
    }

    fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<String>, StoreError> {
        let mut names = Vec::new();
        let mut from = after.map(|name| ("start-after", name.to_owned()));
        while names.len() < limit {
            let position = from.as_ref().map(|(parameter, value)| (*parameter, value.as_str()));
            let page = self.listing(prefix, position, (limit - names.len()).min(NAMES_PER_LISTING))?;
            names.extend(page.contents.into_iter().map(|listed| listed.key));
            match page.next_continuation_token.filter(|_| page.is_truncated) {
                Some(token) => from = Some(("continuation-token", token)),
                None => break,
            }
        }
        Ok(names)
    }
}
