//! Starts this program as a service, to see how the process ends and what it logs.
#![allow(clippy::unwrap_used, reason = "this is a test")]

use std::process::{Command, ExitCode};

use jobwright_runtime::{Context, Service};

const AS_SERVICE: &str = "RUN_AS_SERVICE";
const SERVICE: Service = Service { name: "process", about: "A test", http_addr: "127.0.0.1:0" };

#[derive(Clone, clap::ValueEnum)]
enum Act {
    Panic,
    Fail,
    Interrupt,
    Log,
}

#[derive(clap::Args)]
struct Settings {
    #[arg(long)]
    act: Option<Act>,
}

async fn serve(settings: Settings, context: Context) -> anyhow::Result<()> {
    match settings.act.unwrap() {
        Act::Panic => assert!(tokio::spawn(async { panic!("on purpose") }).await.is_err()),
        Act::Fail => return Err(anyhow::anyhow!("the cause").context("the step")),
        Act::Interrupt => {
            Command::new("sh").args(["-c", "kill -INT $PPID"]).status()?;
            context.shutdown.cancelled().await;
        }
        Act::Log => {
            tracing::info!(name = %"a\nforged \u{1b}[2J", "seen");
            tracing::info!(target: "some_library", "chatter");
            assert!(tracing::info_span!("span").is_disabled(), "spans are free without traces");
        }
    }
    Ok(())
}

fn run(act: &str) -> (Option<i32>, String) {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--act", act, "--log-format", "text", "--log-level", "trace"])
        .env(AS_SERVICE, "1")
        .env("OTEL_SDK_DISABLED", "true")
        .output()
        .unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

fn a_panic_in_any_task_ends_the_process() {
    let (code, log) = run("panic");
    assert!(code == Some(101) && log.contains("on purpose"), "{code:?} {log}");
}

fn an_error_is_logged_with_its_causes() {
    let (code, log) = run("fail");
    assert!(code == Some(1) && log.contains("the step: the cause"), "{code:?} {log}");
}

fn sigint_is_a_clean_stop() {
    let (code, log) = run("interrupt");
    assert!(code == Some(0) && log.contains("SIGINT"), "{code:?} {log}");
}

fn the_log_holds_no_control_characters_and_no_library_chatter() {
    let (code, log) = run("log");
    assert!(code == Some(0) && log.contains(r"a\nforged \u{1b}[2J"), "{code:?} {log}");
    assert!(!log.contains("chatter"), "{log}");
}

fn main() -> ExitCode {
    if std::env::var_os(AS_SERVICE).is_some() {
        return jobwright_runtime::run(SERVICE, serve);
    }
    a_panic_in_any_task_ends_the_process();
    an_error_is_logged_with_its_causes();
    sigint_is_a_clean_stop();
    the_log_holds_no_control_characters_and_no_library_chatter();
    ExitCode::SUCCESS
}
