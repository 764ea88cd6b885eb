variable "name" {
  description = "Names the network's resources."
  type        = string
  default     = "duebridge"
}

variable "cidr_block" {
  description = "The network's private addresses. It matters only if you connect it to another."
  type        = string
  default     = "10.47.0.0/24"
}

variable "tags" {
  description = "For every resource that takes tags."
  type        = map(string)
  default     = {}
}
