//! The `bootstrap` of the stack's functions.

// With the system's allocator, a first run takes 5% more instructions.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    duebridge_aws::serve()
}
