//! The job-tracker service.

/// With the C library's, an eighth of a busy tracker's time goes into allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    jobwright_runtime::run(job_tracker::SERVICE, job_tracker::serve)
}
