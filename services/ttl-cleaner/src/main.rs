//! The ttl-cleaner service.

fn main() -> std::process::ExitCode {
    jobwright_runtime::run(ttl_cleaner::SERVICE, ttl_cleaner::serve)
}
