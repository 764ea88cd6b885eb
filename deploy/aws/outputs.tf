output "name" {
  description = "The stack's name, which the operator's commands take as `--stack`."
  value       = local.name
}

output "handler_id" {
  description = "The data handler that the stack belongs to."
  value       = local.id
}

output "account" {
  description = "The stack's account."
  value       = local.account
}

output "region" {
  description = "The stack's region."
  value       = local.region
}

output "state_machine_arn" {
  description = "Start an execution of it for a run outside the schedule."
  value       = aws_sfn_state_machine.run.arn
}

output "operator_function_arn" {
  description = "Whoever may invoke it can run the operator's commands."
  value       = aws_lambda_function.function["operator"].arn
}

output "bucket" {
  description = "Holds the raw pages and the outbox."
  value       = aws_s3_bucket.archive.id
}

output "table" {
  description = "Holds the watermarks, the lease and the items' state."
  value       = aws_dynamodb_table.state.name
}

output "schedule_is_on" {
  description = "True once the handler has been `active`. Without a control plane, a pause switches it off."
  value       = local.schedule_is_on
}
