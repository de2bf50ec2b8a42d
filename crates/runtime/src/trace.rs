//! OTLP traces, switched on by the standard `OTEL_*` variables.
//!
//! The `tracing` spans of Jobwright's own crates at level `info` are exported. With traces off,
//! spans are disabled at their call sites and the helpers here do nothing.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use opentelemetry::{Key, KeyValue, propagation::TextMapPropagator, trace::TracerProvider};
use opentelemetry_otlp::ExporterBuildError;
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter},
};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

const TRACEPARENT: &str = "traceparent";
/// All that a dead collector can add to a stop.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(250);

/// The W3C `traceparent` that continues `span`, or `None` while traces are off.
pub fn traceparent(span: &Span) -> Option<String> {
    if span.is_disabled() {
        return None;
    }
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
    headers.remove(TRACEPARENT)
}

/// Makes a span that has not been entered yet a child of `traceparent`.
///
/// Without a readable `traceparent` the span starts a trace of its own.
pub fn continue_from(span: Span, traceparent: Option<&str>) -> Span {
    if let Some(traceparent) = traceparent
        && !span.is_disabled()
    {
        let headers = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
        // Only a span that has started refuses a parent, and it keeps the one it has.
        let _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
    }
    span
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SetupError {
    #[error("the OTLP protocol {0:?} is not supported; use http/protobuf, usually on port 4318")]
    Protocol(String),
    #[error("OTEL_TRACES_EXPORTER is {0:?}; only otlp and none are supported")]
    Exporter(String),
    #[error("cannot use the OTEL_EXPORTER_OTLP_* variables: {0}")]
    Build(#[from] ExporterBuildError),
}

/// Sends spans from a thread of its own, through a bounded queue that drops when full.
pub(crate) struct Exporter(SdkTracerProvider);

impl Exporter {
    pub(crate) fn from_environment(service: &'static str) -> Result<Option<Self>, SetupError> {
        if !wanted(|name| std::env::var(name).ok())? {
            return Ok(None);
        }
        // The HTTP client panics without a provider. A failure means that one is installed already.
        #[allow(deprecated, reason = "ring is the workspace's one provider")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let exporter = Reporting {
            inner: opentelemetry_otlp::SpanExporter::builder().with_http().build()?,
            failing: AtomicBool::new(false),
        };
        let named = Resource::builder()
            .build()
            .get(&Key::new("service.name"))
            .is_some_and(|name| !name.as_str().starts_with("unknown_service"));
        let mut resource = Resource::builder()
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        if !named {
            resource = resource.with_service_name(service);
        }
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(exporter)
            .build();
        Ok(Some(Self(provider)))
    }

    pub(crate) fn tracer(&self) -> SdkTracer {
        self.0.tracer("jobwright")
    }

    pub(crate) fn finish(self) {
        if let Err(error) = self.0.shutdown_with_timeout(FLUSH_TIMEOUT) {
            tracing::debug!(%error, "the last spans were not exported");
        }
    }
}

fn wanted(variable: impl Fn(&str) -> Option<String>) -> Result<bool, SetupError> {
    let get = |name: &str| {
        let value = variable(name)?.trim().to_ascii_lowercase();
        (!value.is_empty()).then_some(value)
    };
    let otlp = |suffix: &str| {
        get(&format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}"))
            .or_else(|| get(&format!("OTEL_EXPORTER_OTLP_{suffix}")))
    };
    if get("OTEL_SDK_DISABLED").as_deref() == Some("true") {
        return Ok(false);
    }
    let wanted = match get("OTEL_TRACES_EXPORTER").as_deref() {
        None => otlp("ENDPOINT").is_some(),
        Some("none") => false,
        Some(list) if list.split(',').any(|name| name.trim() == "otlp") => true,
        Some(other) => return Err(SetupError::Exporter(other.into())),
    };
    match otlp("PROTOCOL") {
        Some(protocol) if wanted && protocol != "http/protobuf" => {
            Err(SetupError::Protocol(protocol))
        }
        _ => Ok(wanted),
    }
}

/// Logs when exporting starts to fail and when it works again.
#[derive(Debug)]
struct Reporting {
    inner: opentelemetry_otlp::SpanExporter,
    failing: AtomicBool,
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.inner.export(batch).await;
        match (&result, self.failing.swap(result.is_err(), Ordering::Relaxed)) {
            // The error is left out because it can quote an endpoint that holds a password.
            (Err(_), false) => tracing::warn!("the OTLP collector takes no spans; dropping them"),
            (Ok(()), true) => tracing::info!("the OTLP collector takes spans again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    const ENDPOINT: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector:4318");
    const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

    fn wanted_with(variables: &[(&str, &str)]) -> Result<bool, SetupError> {
        wanted(|name| {
            let found = variables.iter().find(|(key, _)| *key == name);
            found.map(|(_, value)| (*value).to_owned())
        })
    }

    #[test]
    fn the_standard_variables_switch_traces_on_and_off() {
        for (variables, expected) in [
            (&[][..], false),
            (&[(ENDPOINT.0, "")], false),
            (&[ENDPOINT], true),
            (&[("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", ENDPOINT.1)], true),
            (&[("OTEL_TRACES_EXPORTER", "otlp")], true),
            (&[ENDPOINT, ("OTEL_TRACES_EXPORTER", "none")], false),
            (&[ENDPOINT, ("OTEL_SDK_DISABLED", "TRUE")], false),
        ] {
            assert_eq!(wanted_with(variables).unwrap(), expected, "{variables:?}");
        }
    }

    #[test]
    fn grpc_is_refused_with_the_alternative() {
        let error = wanted_with(&[ENDPOINT, ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]).unwrap_err();
        assert!(error.to_string().contains("http/protobuf"));
    }

    #[test]
    fn a_span_continues_a_readable_traceparent_and_survives_any_other() {
        let tracer = SdkTracerProvider::builder().build().tracer("test");
        let layer = tracing_opentelemetry::layer().with_tracer(tracer);
        tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || {
            let child = |parent| traceparent(&continue_from(tracing::info_span!("child"), parent));
            let continued = child(Some(PARENT)).unwrap();
            assert_eq!(continued[..35], PARENT[..35]);
            assert_ne!(continued, PARENT);
            assert_ne!(child(Some("rubbish")).unwrap()[..35], PARENT[..35]);
        });
    }

    #[test]
    fn there_is_no_traceparent_while_traces_are_off() {
        assert_eq!(traceparent(&continue_from(Span::none(), Some(PARENT))), None);
    }
}
