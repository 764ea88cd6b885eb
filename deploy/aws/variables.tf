variable "control_plane_url" {
  description = "The control plane's address, such as https://duebridge.example.com."
  type        = string
  default     = null
}

variable "handler_id" {
  description = "The data handler's id."
  type        = string
  default     = null
}

variable "pipeline_token" {
  description = "A token with the role `pipeline` for this handler. Terraform keeps it in its state; `desired_state_file` avoids that."
  type        = string
  default     = null
  sensitive   = true
}

variable "desired_state_file" {
  description = "A desired state that was fetched already, as JSON. It takes the place of the three inputs above. `duebridge-aws deploy` sets it."
  type        = string
  default     = null

  validation {
    condition     = var.desired_state_file != null || !contains([var.control_plane_url == null, var.handler_id == null, nonsensitive(sensitive(var.pipeline_token == null))], true)
    error_message = "Set control_plane_url, handler_id and pipeline_token, or set desired_state_file."
  }
}

variable "lambda_zip" {
  description = "The path of the zip that `cargo xtask lambda` builds."
  type        = string

  validation {
    condition     = fileexists(var.lambda_zip)
    error_message = "There is no file at ${var.lambda_zip}. Build it with `cargo xtask lambda`."
  }
}

variable "architecture" {
  description = "What the zip was built for: x86_64 or arm64."
  type        = string
  default     = "x86_64"

  validation {
    condition     = contains(["x86_64", "arm64"], var.architecture)
    error_message = "architecture must be x86_64 or arm64."
  }
}

variable "name" {
  description = "Starts the name of every resource. By default `duebridge-` and the handler's id. Changing it replaces the stack, state included."
  type        = string
  default     = null

  validation {
    condition     = var.name == null || can(regex("^[a-z][a-z0-9-]{0,43}$", var.name))
    error_message = "name must be up to 44 of a-z, 0-9 and `-`, and start with a letter."
  }
}

variable "memory_mb" {
  description = "Of each Lambda. Lambda hands out CPU in proportion, a whole core at 1769."
  type        = number
  default     = 512

  validation {
    condition     = var.memory_mb >= 512 && var.memory_mb <= 10240
    error_message = "memory_mb must be from 512 to 10240."
  }
}

variable "step_seconds" {
  description = "After this time a step starts no further page or batch. The one in hand and its retries have until 780 of Lambda's 900 seconds. It also holds for the operator's commands."
  type        = number
  default     = 240

  validation {
    condition     = contains(range(601), var.step_seconds)
    error_message = "step_seconds must be a whole number from 0 to 600."
  }
}

variable "steps_per_execution" {
  description = "After this many steps a run goes on in a new execution, well before Step Functions' limit of 25,000 history events."
  type        = number
  default     = 1000

  validation {
    condition     = contains(range(1, 1001), var.steps_per_execution)
    error_message = "steps_per_execution must be a whole number from 1 to 1000."
  }
}

variable "step_retries" {
  description = "How often a step that crashed or timed out is called again: after 2, 6, 18, 54 seconds."
  type        = number
  default     = 4

  validation {
    condition     = contains(range(1, 5), var.step_retries)
    error_message = "step_retries must be a whole number from 1 to 4."
  }
}

variable "state_shards" {
  description = "Over how many DynamoDB partitions each kind of record is spread; one takes about 500 blocks of a kilobyte a second. The table keeps the number of its first use."
  type        = number
  default     = 16

  validation {
    condition     = contains(range(1, 65), var.state_shards)
    error_message = "state_shards must be a whole number from 1 to 64."
  }
}

variable "vpc" {
  description = "For a peer behind a private network, a proxy or an allow-list. The subnets need a way to every peer, and to S3, DynamoDB, Secrets Manager, Lambda and Step Functions."
  type = object({
    subnet_ids         = list(string)
    security_group_ids = list(string)
    functions          = optional(set(string), ["collect", "transform", "deliver", "report", "operator"])
  })
  default = null

  validation {
    condition     = length(setsubtract(try(var.vpc.functions, []), ["collect", "transform", "deliver", "report", "operator"])) == 0
    error_message = "vpc.functions can name collect, transform, deliver, report and operator."
  }
}

variable "environment" {
  description = "Further variables for the Lambdas, such as HTTPS_PROXY or DUEBRIDGE_LOG. They are in the Terraform state, so put no secret here."
  type        = map(string)
  default     = {}
}

variable "log_retention_days" {
  description = "Of the Lambdas' logs. One of the periods that CloudWatch offers."
  type        = number
  default     = 90
}

variable "alarm_actions" {
  description = "ARNs, such as of an SNS topic, to notify when a run fails or is overdue."
  type        = list(string)
  default     = []
}

variable "permissions_boundary" {
  description = "The ARN of a policy that bounds every role of the stack."
  type        = string
  default     = null
}

variable "role_path" {
  description = "The IAM path of every role of the stack, such as /service-role/. Changing it replaces the roles."
  type        = string
  default     = "/"

  validation {
    condition     = can(regex("^/([!-~]{1,510}/)?$", var.role_path))
    error_message = "role_path must begin and end with `/`."
  }
}

variable "kms_key_arn" {
  description = "Your own KMS key, for the table and the bucket. Its policy must leave access to IAM."
  type        = string
  default     = null

  validation {
    condition     = var.kms_key_arn == null || can(regex("^arn:[^:]+:kms:[^:]+:\\d+:key/", var.kms_key_arn))
    error_message = "kms_key_arn must be a key's ARN, such as arn:aws:kms:eu-central-1:111122223333:key/ID. An alias cannot stand in a role's policy."
  }
}

variable "recovery_days" {
  description = "How far back the table can be restored, and so for how long erased data can be brought back. 0 switches recovery off."
  type        = number
  default     = 35

  validation {
    condition     = contains(range(36), var.recovery_days)
    error_message = "recovery_days must be a whole number from 0 to 35."
  }
}

variable "table_name" {
  description = "The table's name, by default the stack's. Set it to a restored table, and import that as the runbook says."
  type        = string
  default     = null
}

variable "allow_requests" {
  description = "The control plane's requests that are taken beyond the default ones: erase, allow_mass_removal, confirm_move."
  type        = set(string)
  default     = []

  validation {
    condition     = length(setsubtract(var.allow_requests, ["erase", "allow_mass_removal", "confirm_move"])) == 0
    error_message = "allow_requests can name erase, allow_mass_removal and confirm_move."
  }
}

variable "allow_destroy" {
  description = "Lets `destroy` delete the table, and the bucket with all that it holds. Apply it first."
  type        = bool
  default     = false
}

variable "tags" {
  description = "For every resource that takes tags."
  type        = map(string)
  default     = {}
}
