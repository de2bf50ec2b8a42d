//! Structured logs on standard error.
//!
//! Events go to the log and spans go to traces, so a log line carries only its own fields.

use std::fmt;

use clap::ValueEnum;
use opentelemetry_sdk::trace::SdkTracer;
use tracing::{field::Field, level_filters::LevelFilter};
use tracing_subscriber::{
    Layer, Registry,
    field::MakeExt,
    filter::{Targets, filter_fn},
    fmt::format::{Writer, debug_fn},
    layer::SubscriberExt,
};

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum LogLevel {
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Json,
    Text,
}

pub(crate) fn install(
    service: &str,
    level: LogLevel,
    format: LogFormat,
    tracer: Option<SdkTracer>,
) {
    let level = match level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Trace => LevelFilter::TRACE,
    };
    let own = |level| {
        Targets::new().with_target("jobwright", level).with_target(service.replace('-', "_"), level)
    };
    // Libraries stay at `warn`: below it they print requests, credentials included. The NATS
    // client would log every connection attempt; the bus reports changes instead.
    let logged = own(level)
        .with_target("async_nats", LevelFilter::OFF)
        .with_default(level.min(LevelFilter::WARN));
    let events = filter_fn(move |metadata| {
        metadata.is_event() && logged.would_enable(metadata.target(), metadata.level())
    });

    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Json => {
            lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed()
        }
        LogFormat::Text => lines.fmt_fields(debug_fn(text_field).delimited(" ")).boxed(),
    };

    // Setting the subscriber fails only if there is one already, which then does the logging.
    let _ = match tracer {
        // The filter is global here, so a span costs one load of a cached flag.
        None => {
            tracing::subscriber::set_global_default(Registry::default().with(lines).with(events))
        }
        Some(tracer) => {
            let spans = tracing_opentelemetry::layer()
                .with_tracer(tracer)
                .with_location(false)
                .with_threads(false)
                .with_tracked_inactivity(false)
                .with_filter(own(LevelFilter::INFO));
            let subscriber = Registry::default().with(lines.with_filter(events)).with(spans);
            tracing::subscriber::set_global_default(subscriber)
        }
    };
}

/// Escapes control characters, so that text from the cluster cannot forge a line or drive a terminal.
fn text_field(writer: &mut Writer<'_>, field: &Field, value: &dyn fmt::Debug) -> fmt::Result {
    if field.name() != "message" {
        write!(writer, "{field}=")?;
    }
    format!("{value:?}").chars().try_for_each(|character| {
        if character.is_control() {
            write!(writer, "{}", character.escape_default())
        } else {
            writer.write_char(character)
        }
    })
}
