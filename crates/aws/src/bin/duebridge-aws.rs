//! Deploys and operates the AWS stack.

fn main() -> std::process::ExitCode {
    duebridge_aws::command_line()
}
