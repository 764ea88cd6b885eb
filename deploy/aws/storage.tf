resource "aws_dynamodb_table" "state" {
  name                        = coalesce(var.table_name, local.name)
  billing_mode                = "PAY_PER_REQUEST"
  hash_key                    = "pk"
  range_key                   = "sk"
  deletion_protection_enabled = !var.allow_destroy
  tags                        = local.tags

  attribute {
    name = "pk"
    type = "S"
  }

  attribute {
    name = "sk"
    type = "S"
  }

  point_in_time_recovery {
    enabled                 = var.recovery_days > 0
    recovery_period_in_days = var.recovery_days > 0 ? var.recovery_days : null
  }

  # Without a key of the customer's, DynamoDB encrypts the table with its own.
  server_side_encryption {
    enabled     = var.kms_key_arn != null
    kms_key_arn = var.kms_key_arn
  }
}

# Not versioned: an expired or erased page must be gone.
resource "aws_s3_bucket" "archive" {
  bucket        = "${local.name}-${local.account}"
  force_destroy = var.allow_destroy
  tags          = local.tags
}

resource "aws_s3_bucket_public_access_block" "archive" {
  bucket                  = aws_s3_bucket.archive.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_server_side_encryption_configuration" "archive" {
  bucket = aws_s3_bucket.archive.id

  rule {
    # It saves a call to KMS for each object.
    bucket_key_enabled = var.kms_key_arn != null

    apply_server_side_encryption_by_default {
      sse_algorithm     = var.kms_key_arn == null ? "AES256" : "aws:kms"
      kms_master_key_id = var.kms_key_arn
    }
  }
}

resource "aws_s3_bucket_policy" "tls_only" {
  bucket = aws_s3_bucket_public_access_block.archive.bucket
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Sid       = "TlsOnly"
      Effect    = "Deny"
      Principal = "*"
      Action    = "s3:*"
      Resource  = [aws_s3_bucket.archive.arn, "${aws_s3_bucket.archive.arn}/*"]
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
  })
}

# No rule covers outbox/: a batch stays until the Loader has answered it.
resource "aws_s3_bucket_lifecycle_configuration" "archive" {
  bucket = aws_s3_bucket.archive.id

  dynamic "rule" {
    for_each = { raw = try(local.desired.retention_days, 90), scratch = 7 }

    content {
      id     = "expire-${rule.key}"
      status = "Enabled"

      filter {
        prefix = "${rule.key}/"
      }

      expiration {
        days = rule.value
      }
    }
  }
}

# What the Lambdas take as `--config`. It lacks the fields that change with every run, so that a plan is
# empty unless somebody changed the handler. Its revision shows which requests were made for these settings.
resource "aws_s3_object" "desired_state" {
  bucket       = aws_s3_bucket.archive.id
  key          = "config/desired-state.json"
  content_type = "application/json"
  content = jsonencode({
    for field, value in local.desired : field => value
    if !contains(["status", "created_at", "updated_at"], field)
  })

  lifecycle {
    precondition {
      condition     = length(local.missing) == 0
      error_message = "The desired state is incomplete. Fill in ${join(", ", local.missing)}."
    }
  }

  depends_on = [aws_s3_bucket_server_side_encryption_configuration.archive]
}
