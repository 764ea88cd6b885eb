# Translates a five-field cron into EventBridge Scheduler's six-field one.
#
# The two differ in their numbering of weekdays, and in what a step counts from. So each field is expanded
# to its values and written out again as plain ranges, which both read alike.

terraform {
  required_version = ">= 1.9"
}

variable "cron" {
  description = "Minute, hour, day of month, month and day of week (Sunday is 0 or 7), in numbers, names and `*,-/`."
  type        = string
}

locals {
  words = regexall("\\S+", upper(var.cron))

  fields = {
    minute  = { at = 0, min = 0, max = 59, names = [] }
    hour    = { at = 1, min = 0, max = 23, names = [] }
    day     = { at = 2, min = 1, max = 31, names = [] }
    month   = { at = 3, min = 1, max = 12, names = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"] }
    weekday = { at = 4, min = 0, max = 7, names = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"] }
  }

  # A range that ends on Sunday ends on the 7, unless it also starts there.
  terms = {
    for name, field in local.fields : name => [
      for term in split(",", try(local.words[field.at], "")) :
      replace(replace(replace(term, "SUN-SUN", "0-0"), "-SUN", "-7"), "*", "${field.min}-${field.max}")
    ]
  }

  # [first, last, step] of each term, or null for one that cannot be read.
  ranges = {
    for name, field in local.fields : name => [
      for term in local.terms[name] : try([
        for parts in [regex("^(\\w+)(?:-(\\w+)(?:/(\\d+))?)?$", term)] : [
          for part in [parts[0], coalesce(parts[1], parts[0]), coalesce(parts[2], "1")] :
          try(index(field.names, part) + field.min, parseint(part, 10))
        ]
      ][0], null)
    ]
  }

  valid = length(local.words) == 5 && alltrue(flatten([
    for name, field in local.fields : [
      for r in local.ranges[name] : try(field.min <= r[0] && r[0] <= r[1] && r[1] <= field.max && r[2] > 0, false)
    ]
  ]))

  listed = {
    for name, field in local.fields : name => [
      for value in range(field.min, field.max + 1) : value
      if anytrue([for r in local.ranges[name] : try(r[0] <= value && value <= r[1] && (value - r[0]) % r[2] == 0, false)])
    ]
  }

  # EventBridge counts weekdays from Sunday = 1.
  values = merge(local.listed, {
    weekday = [for day in range(1, 8) : day if anytrue([for listed in local.listed.weekday : listed % 7 + 1 == day])]
  })

  runs = {
    for name, values in local.values : name => {
      firsts = [for value in values : value if !contains(values, value - 1)]
      lasts  = [for value in values : value if !contains(values, value + 1)]
    }
  }

  text = {
    for name, runs in local.runs : name => (
      length(local.values[name]) == { minute = 60, hour = 24, day = 31, month = 12, weekday = 7 }[name] ? "*" :
      join(",", [for i, first in runs.firsts : join("-", distinct([first, runs.lasts[i]]))])
    )
  }

  # With both a day and a weekday, cron fires on either. EventBridge takes only one, so that needs two.
  any_day     = try(split(",", local.words[2])[0] == "*", true)
  any_weekday = try(split(",", local.words[4])[0] == "*", true)
  day         = local.any_weekday || !local.any_day ? local.text.day : null
  weekday     = local.any_weekday ? null : local.text.weekday
  days = local.day == "*" || local.weekday == "*" ? ["* ${local.text.month} ?"] : compact([
    local.day == null ? "" : "${local.day} ${local.text.month} ?",
    local.weekday == null ? "" : "? ${local.text.month} ${local.weekday}",
  ])
}

output "expressions" {
  description = "One expression, or two for a cron that names both days of the month and weekdays."
  value       = [for days in local.days : "cron(${local.text.minute} ${local.text.hour} ${days} *)"]

  precondition {
    condition     = local.valid
    error_message = "schedule.cron \"${var.cron}\" must be five fields (minute 0-59, hour 0-23, day 1-31, month 1-12, weekday 0-7) of numbers, names and `*,-/`, such as \"0 6 * * MON-FRI\"."
  }
}
