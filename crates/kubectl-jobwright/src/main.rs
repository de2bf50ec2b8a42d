//! The kubectl plugin.

fn main() -> std::process::ExitCode {
    kubectl_jobwright::main()
}
