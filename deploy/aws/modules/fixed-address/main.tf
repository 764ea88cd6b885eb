# A network whose traffic leaves from one address, for a SAP, a Loader or a control plane behind an allow-list.
# It is in one availability zone: while that is down, runs fail, and the next one catches up.

terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

data "aws_region" "current" {}

data "aws_availability_zones" "usable" {
  state = "available"

  filter {
    name   = "opt-in-status"
    values = ["opt-in-not-required"]
  }
}

locals {
  tags = merge({ Name = var.name }, var.tags)
}

resource "aws_vpc" "this" {
  cidr_block = var.cidr_block
  tags       = local.tags
}

resource "aws_subnet" "this" {
  for_each = { public = 0, private = 1 }

  vpc_id            = aws_vpc.this.id
  cidr_block        = cidrsubnet(var.cidr_block, 1, each.value)
  availability_zone = data.aws_availability_zones.usable.names[0]
  tags              = merge(local.tags, { Name = "${var.name}-${each.key}" })

  # A new zone in the region must not move the subnets.
  lifecycle {
    ignore_changes = [availability_zone]
  }
}

resource "aws_internet_gateway" "this" {
  vpc_id = aws_vpc.this.id
  tags   = local.tags
}

resource "aws_eip" "this" {
  domain = "vpc"
  tags   = local.tags
}

resource "aws_nat_gateway" "this" {
  allocation_id = aws_eip.this.id
  subnet_id     = aws_subnet.this["public"].id
  tags          = local.tags

  depends_on = [aws_internet_gateway.this]
}

resource "aws_route_table" "this" {
  for_each = aws_subnet.this

  vpc_id = aws_vpc.this.id
  tags   = each.value.tags
}

resource "aws_route_table_association" "this" {
  for_each = aws_subnet.this

  subnet_id      = each.value.id
  route_table_id = aws_route_table.this[each.key].id
}

resource "aws_route" "out" {
  for_each = aws_route_table.this

  route_table_id         = each.value.id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = each.key == "public" ? aws_internet_gateway.this.id : null
  nat_gateway_id         = each.key == "private" ? aws_nat_gateway.this.id : null
}

# These cost nothing, and keep the bulk of the traffic out of the NAT gateway, which bills by the gigabyte.
resource "aws_vpc_endpoint" "this" {
  for_each = toset(["s3", "dynamodb"])

  vpc_id          = aws_vpc.this.id
  service_name    = "com.amazonaws.${data.aws_region.current.region}.${each.key}"
  route_table_ids = [aws_route_table.this["private"].id]
  tags            = local.tags
}

resource "aws_security_group" "functions" {
  name        = var.name
  description = "Lets the functions call out, and nothing in"
  vpc_id      = aws_vpc.this.id
  tags        = local.tags

  egress {
    protocol    = "tcp"
    from_port   = 0
    to_port     = 65535
    cidr_blocks = ["0.0.0.0/0"]
  }
}
