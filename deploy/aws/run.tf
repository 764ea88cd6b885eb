# The run is one loop. Each step answers which function is needed next; everything else about the run is in
# DynamoDB, so a step that was killed is simply called again.
#
# The loop carries {"run": <the last step's answer>, "steps": <in this execution>, "part": <of the run>}.

locals {
  # Written out, because the machine starts itself and its functions are told where it is.
  state_machine_arn = "arn:${local.partition}:states:${local.region}:${local.account}:stateMachine:${local.name}"

  step_functions = { for name in local.stages : name => aws_lambda_function.function[name].arn }

  # A function in a VPC that has been idle for 14 days needs some minutes to get its network interfaces back. These
  # errors are waited out for 21 minutes, and use up none of a step's attempts.
  not_started = ["Lambda.ResourceNotReadyException", "Lambda.ResourceConflictException", "Lambda.TooManyRequestsException"]

  # A failure that the run itself has handled comes back as an answer. So an error is always a crash, a
  # time-out or trouble at AWS, and worth another attempt. The time-out is a net under Lambda's own.
  task = {
    Type           = "Task"
    TimeoutSeconds = 960
    Retry = [
      { ErrorEquals = local.not_started, IntervalSeconds = 5, BackoffRate = 2, MaxAttempts = 8 },
      { ErrorEquals = ["States.ALL"], IntervalSeconds = 2, BackoffRate = 3, MaxAttempts = var.step_retries },
    ]
  }
  report_crash = [{ ErrorEquals = ["States.ALL"], ResultPath = "$.crash", Next = "Report the crash" }]

  steps = {
    for name, arn in local.step_functions : title(name) => merge(local.task, {
      Resource   = arn
      Parameters = { "step.$" = "$.run" }
      ResultPath = "$.run"
      Catch      = local.report_crash
      Next       = "Count"
    })
  }

  states = merge(local.steps, {
    "New run?" = {
      Type    = "Choice"
      Choices = [{ Variable = "$.resume", IsPresent = true, Next = "Resume" }]
      Default = "Read the input"
    }

    # Changes nothing. It checks the flags and names the run, so that every retry takes the same lease.
    "Read the input" = merge(local.task, {
      Resource       = local.step_functions.report
      Parameters     = { start = { "input.$" = "$", "execution.$" = "$$.Execution.Id", "at.$" = "$$.Execution.StartTime" } }
      ResultSelector = { "run.$" = "$", steps = 0, part = 1 }
      Next           = "What next?"
    })

    "Resume" = {
      Type       = "Pass"
      Parameters = { "run.$" = "$.resume", steps = 0, "part.$" = "$.part" }
      Next       = "What next?"
    }

    "What next?" = {
      Type = "Choice"
      Choices = concat(
        [for ending in ["done", "skipped", "busy", "failed", "refused"] : { Variable = "$.run.next", StringEquals = ending, Next = title(ending) }],
        [{ Variable = "$.steps", NumericGreaterThanEquals = var.steps_per_execution, Next = "Number the next part" }],
        [for name in keys(local.step_functions) : { Variable = "$.run.next", StringEquals = name, Next = title(name) }],
      )
      Default = "Report"
    }

    "Count" = {
      Type       = "Pass"
      Parameters = { "run.$" = "$.run", "steps.$" = "States.MathAdd($.steps, 1)", "part.$" = "$.part" }
      Next       = "What next?"
    }

    "Number the next part" = {
      Type       = "Pass"
      Parameters = { "run.$" = "$.run", "part.$" = "States.MathAdd($.part, 1)" }
      Next       = "Go on in a new execution"
    }

    # The fixed name keeps a retry from starting a second one.
    "Go on in a new execution" = merge(local.task, {
      Resource = "arn:${local.partition}:states:::states:startExecution"
      Parameters = {
        StateMachineArn = local.state_machine_arn
        "Name.$"        = "States.Format('{}-part-{}', $.run.run_id, $.part)"
        Input           = { "resume.$" = "$.run", "part.$" = "$.part" }
      }
      ResultSelector = { "execution.$" = "$.ExecutionArn" }
      ResultPath     = "$.continued"
      Catch          = concat([{ ErrorEquals = ["StepFunctions.ExecutionAlreadyExistsException"], ResultPath = "$.crash", Next = "Continued" }], local.report_crash)
      Next           = "Continued"
    })

    "Report the crash" = merge(local.task, {
      Resource   = local.step_functions.report
      Parameters = { crashed = { "run.$" = "$.run", "crash.$" = "$.crash" } }
      ResultPath = "$.run"
      Next       = "What next?"
    })

    "Done"      = { Type = "Succeed" }
    "Skipped"   = { Type = "Succeed", Comment = "The handler is paused" }
    "Busy"      = { Type = "Succeed", Comment = "Another run holds the state" }
    "Continued" = { Type = "Succeed" }
    "Failed"    = { Type = "Fail", Error = "Duebridge.RunFailed", CausePath = "$.run.error" }
    "Refused"   = { Type = "Fail", Error = "Duebridge.Refused", CausePath = "$.run.error" }
  })
}

resource "aws_sfn_state_machine" "run" {
  name       = local.name
  role_arn   = aws_iam_role.state_machine.arn
  definition = jsonencode({ Comment = "One run of the data handler ${local.id}", StartAt = "New run?", States = local.states })
  tags       = local.tags

  depends_on = [aws_iam_role_policy.state_machine]
}

resource "aws_cloudwatch_metric_alarm" "failed_runs" {
  alarm_name          = "${local.name}-failed"
  alarm_description   = "A run of the data handler ${local.id} failed. The execution's cause says why, and what to do."
  namespace           = "AWS/States"
  metric_name         = "ExecutionsFailed"
  dimensions          = { StateMachineArn = aws_sfn_state_machine.run.arn }
  statistic           = "Sum"
  period              = 300
  evaluation_periods  = 1
  comparison_operator = "GreaterThanThreshold"
  threshold           = 0
  alarm_actions       = var.alarm_actions
  ok_actions          = var.alarm_actions
  tags                = local.tags

  # Between two runs there is no data, and that does not mean that all is well again.
  treat_missing_data = "ignore"
}
