//! The Lambda binary, with DynamoDB, S3 and Secrets Manager behind the ports.
