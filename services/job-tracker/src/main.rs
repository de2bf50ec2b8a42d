//! The job-tracker service.

fn main() -> std::process::ExitCode {
    jobwright_runtime::run(job_tracker::SERVICE, job_tracker::serve)
}
