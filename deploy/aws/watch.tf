# Every two minutes the operator's function looks whether a run is overdue, and takes up the control plane's requests.

resource "aws_scheduler_schedule" "watch" {
  name                = "${local.name}-watch"
  description         = "Watches over the data handler ${local.id}, and fetches its requests"
  schedule_expression = "rate(2 minutes)"

  flexible_time_window {
    mode = "OFF"
  }

  target {
    arn      = aws_lambda_function.function["operator"].arn
    role_arn = aws_iam_role.schedule.arn
    input    = jsonencode({ watch = { schedule_is_on = local.schedule_is_on } })

    # The next call comes soon enough.
    retry_policy {
      maximum_retry_attempts       = 0
      maximum_event_age_in_seconds = 120
    }
  }

  depends_on = [aws_iam_role_policy.schedule]
}

# The schedule calls asynchronously, and Lambda would repeat a call that fails.
resource "aws_lambda_function_event_invoke_config" "watch" {
  function_name                = aws_lambda_function.function["operator"].function_name
  maximum_retry_attempts       = 0
  maximum_event_age_in_seconds = 120
}

resource "aws_cloudwatch_metric_alarm" "overdue" {
  count = local.schedule_is_on ? 1 : 0

  alarm_name          = "${local.name}-overdue"
  alarm_description   = "No run of the data handler ${local.id} has delivered within its schedule's interval. Look at the state machine's last execution, and at the log of ${local.name}-operator."
  namespace           = "Duebridge"
  metric_name         = "Overdue"
  dimensions          = { Stack = local.name }
  statistic           = "Maximum"
  period              = 300
  evaluation_periods  = 2
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  alarm_actions       = var.alarm_actions
  ok_actions          = var.alarm_actions
  tags                = local.tags

  # Whatever keeps the watch from running may keep the runs from starting too.
  treat_missing_data = "breaching"

  depends_on = [aws_scheduler_schedule.watch]
}
