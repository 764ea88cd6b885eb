//! The `bootstrap` of the stack's functions.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    duebridge_aws::serve()
}
