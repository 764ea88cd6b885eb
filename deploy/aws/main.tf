# Reads the desired state, from which the other files build the stack.

data "aws_caller_identity" "current" {}
data "aws_partition" "current" {}
data "aws_region" "current" {}

data "http" "desired_state" {
  count = var.desired_state_file == null ? 1 : 0

  url                = "${trimsuffix(var.control_plane_url, "/")}/api/data-handlers/${urlencode(var.handler_id)}/desired-state"
  request_headers    = { Authorization = "Bearer ${trimspace(var.pipeline_token)}" }
  request_timeout_ms = 60000

  retry {
    attempts = 3
  }

  lifecycle {
    precondition {
      condition     = can(regex("^(https://|http://(localhost|127(\\.\\d+){3}|\\[::1\\])(:\\d+)?(/|$))", var.control_plane_url))
      error_message = "control_plane_url must start with https://, or the token would travel in the clear."
    }
    postcondition {
      condition     = self.status_code != 409
      error_message = "The data handler ${var.handler_id} is incomplete. Fill in ${try(join(", ", jsondecode(self.response_body).missing), "what is missing")} in the control plane."
    }
    postcondition {
      condition     = self.status_code == 409 || (self.status_code == 200 && can(jsondecode(self.response_body).id))
      error_message = "The control plane gave no desired state for ${var.handler_id} (status ${self.status_code}: ${try(jsondecode(self.response_body).detail, "not its kind of reply")}). Check the address, and that the token is this handler's pipeline token."
    }
  }
}

locals {
  # `trimprefix` takes off the byte order mark that Windows tools write.
  desired = jsondecode(var.desired_state_file == null ? data.http.desired_state[0].response_body : trimprefix(file(var.desired_state_file), "\ufeff"))

  standalone = try(local.desired.control_plane_url, null) == null
  required = merge(
    {
      "id"             = try(local.desired.id, null)
      "sap.base_url"   = try(local.desired.sap.base_url, null)
      "delivery.url"   = try(local.desired.delivery.url, null)
      "secrets.sap"    = try(local.desired.secrets.sap, null)
      "secrets.loader" = try(local.desired.secrets.loader, null)
    },
    local.standalone ? {} : { "secrets.control_plane" = try(local.desired.secrets.control_plane, null) },
  )
  missing = [for field, value in local.required : field if value == null || value == ""]
  secret_names = {
    for field, name in local.required : trimprefix(field, "secrets.") => name
    if startswith(field, "secrets.") && !contains(local.missing, field)
  }

  # An id that a bucket's name cannot hold is shortened, and a hash keeps it apart from similar ones.
  id = coalesce(local.required.id, "unnamed")
  name = coalesce(var.name, format("duebridge-%s", try(
    regex("^[a-z0-9-]{1,34}$", local.id),
    "${substr(replace(lower(local.id), "/[^a-z0-9]/", "-"), 0, 25)}-${substr(sha256(local.id), 0, 8)}",
  )))

  account   = data.aws_caller_identity.current.account_id
  partition = data.aws_partition.current.partition
  region    = data.aws_region.current.region
  tags      = merge({ "duebridge:handler" = local.id }, var.tags)
}

# Describes each secret, so that a missing one stops the plan. No value is read.
data "aws_secretsmanager_secret" "must_exist" {
  for_each = local.secret_names

  name = each.value
}
