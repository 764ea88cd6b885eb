variable "desired_state_file" {
  description = "Set by `duebridge-aws deploy`."
  type        = string
  default     = null
}

variable "lambda_zip" {
  description = "Set by `duebridge-aws deploy`."
  type        = string
}

variable "allow_destroy" {
  description = "Lets `destroy` delete the table and the bucket. Apply it first."
  type        = bool
  default     = false
}

variable "control_plane_url" {
  description = "The control plane's address."
  type        = string
  default     = null
}

variable "handler_id" {
  description = "The data handler's id."
  type        = string
  default     = null
}

variable "pipeline_token" {
  description = "This handler's pipeline token. It ends up in the state."
  type        = string
  default     = null
  sensitive   = true
}
