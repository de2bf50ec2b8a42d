//! The backoff-scheduler service.

fn main() -> std::process::ExitCode {
    jobwright_runtime::run(backoff_scheduler::SERVICE, backoff_scheduler::serve)
}
