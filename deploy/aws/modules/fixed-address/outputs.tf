output "address" {
  description = "The address to put on the allow-lists."
  value       = aws_eip.this.public_ip
}

output "vpc" {
  description = "The stack's input `vpc`."
  value       = { subnet_ids = [aws_subnet.this["private"].id], security_group_ids = [aws_security_group.functions.id] }
}
