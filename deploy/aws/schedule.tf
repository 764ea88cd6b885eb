module "cron" {
  source = "./modules/cron"

  cron = try(local.desired.schedule.cron, "0 6 * * *")
}

locals {
  # A desired state that was written by hand has no status.
  status = coalesce(try(local.desired.status, null), "active")

  # During a pause each run asks the control plane and is skipped, so resuming needs no deploy.
  schedule_is_on = contains(["active", "error"], local.status) || (local.status == "paused" && !local.standalone)
}

resource "aws_scheduler_schedule" "run" {
  count = length(module.cron.expressions)

  name                         = count.index == 0 ? local.name : "${local.name}-weekdays"
  description                  = "Starts the runs of the data handler ${local.id}"
  state                        = local.schedule_is_on ? "ENABLED" : "DISABLED"
  schedule_expression          = module.cron.expressions[count.index]
  schedule_expression_timezone = coalesce(try(local.desired.schedule.time_zone, null), try(local.desired.sap.time_zone, null), "Europe/Berlin")

  flexible_time_window {
    mode = "OFF"
  }

  target {
    arn      = aws_sfn_state_machine.run.arn
    role_arn = aws_iam_role.schedule.arn
    input    = "{}"
  }

  depends_on = [aws_iam_role_policy.schedule]
}
