# A root for `duebridge-aws deploy`. Copy it, point `source` at the module, and add a backend for the state.

terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

# The region and the credentials come from the environment.
provider "aws" {}

module "duebridge" {
  source = "../"

  desired_state_file = var.desired_state_file
  lambda_zip         = var.lambda_zip
  allow_destroy      = var.allow_destroy

  # Only for `tofu apply` without `duebridge-aws deploy`.
  control_plane_url = var.control_plane_url
  handler_id        = var.handler_id
  pipeline_token    = var.pipeline_token

  # alarm_actions  = ["arn:aws:sns:eu-central-1:111122223333:on-call"]
  # allow_requests = ["erase", "allow_mass_removal", "confirm_move"]
  # vpc            = { subnet_ids = ["subnet-..."], security_group_ids = ["sg-..."] }
}

output "duebridge" {
  description = "The module's outputs. `duebridge-aws deploy` finds the stack by them."
  value       = module.duebridge
}
