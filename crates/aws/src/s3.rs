use aws_sdk_s3::Client;
use aws_sdk_s3::config::Builder;
use duebridge_engine::store::{Archive, StoreError, check_blob_name};

use crate::client::{call, wait};
use crate::{Aws, AwsError};

const NAMES_PER_LISTING: usize = 1000;

/// Blobs as the objects of one bucket, each under its own name. The bucket's rules expire and encrypt them.
pub(crate) struct S3Archive {
    client: Client,
    bucket: String,
}

impl S3Archive {
    pub fn new(aws: Aws, bucket: &str) -> Self {
        // A stand-in for AWS has no host name for each bucket.
        let config = Builder::from(&aws.config).force_path_style(aws.config.endpoint_url().is_some());
        Self { client: Client::from_conf(config.build()), bucket: bucket.to_owned() }
    }
}

impl Archive for S3Archive {
    fn put(&self, name: &str, bytes: &[u8]) -> Result<(), StoreError> {
        check_blob_name(name)?;
        let request = self.client.put_object().bucket(&self.bucket).key(name).body(bytes.to_vec().into());
        call("s3:PutObject", request.send())?;
        Ok(())
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        check_blob_name(name)?;
        let action = "s3:GetObject";
        let object = match call(action, self.client.get_object().bucket(&self.bucket).key(name).send()) {
            // A missing bucket is a 404 too, and must not read as an empty outbox.
            Err(error) if error.code() == Some("NoSuchKey") => return Ok(None),
            other => other?,
        };
        // This fails if the bytes do not match the object's checksum.
        let bytes = wait(object.body.collect()).map_err(|_| AwsError::Garbled { action })?;
        Ok(Some(bytes.to_vec()))
    }

    fn delete(&self, name: &str) -> Result<(), StoreError> {
        check_blob_name(name)?;
        call("s3:DeleteObject", self.client.delete_object().bucket(&self.bucket).key(name).send())?;
        Ok(())
    }

    fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<String>, StoreError> {
        let action = "s3:ListBucket";
        let listing = self.client.list_objects_v2().bucket(&self.bucket).prefix(prefix);
        let mut request = listing.clone().set_start_after(after.map(str::to_owned));
        let mut names = Vec::new();
        while names.len() < limit {
            let most = (limit - names.len()).min(NAMES_PER_LISTING);
            let page = call(action, request.max_keys(most as i32).send())?;
            let goes_on = page.is_truncated.ok_or(AwsError::Garbled { action })?;
            names.extend(page.contents.into_iter().flatten().filter_map(|object| object.key));
            match page.next_continuation_token.filter(|_| goes_on) {
                Some(token) => request = listing.clone().continuation_token(token),
                None => break,
            }
        }
        Ok(names)
    }
}
