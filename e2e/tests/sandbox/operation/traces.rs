//! OTLP traces, sent to a receiver in the test.

use std::sync::Arc;

use axum::{Router, body::Bytes, routing::post};
use jobwright_e2e::*;
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest, common::v1::any_value::Value, trace::v1::Span,
};
use parking_lot::Mutex;
use prost::Message;
use tokio::net::TcpListener;

use crate::bus::wait_log;

/// Each span received, with the service that sent it.
type Spans = Arc<Mutex<Vec<(String, Span)>>>;

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    (listener, endpoint)
}

fn receive(listener: TcpListener) -> Spans {
    let spans = Spans::default();
    let received = spans.clone();
    let export = async move |body: Bytes| {
        for batch in ExportTraceServiceRequest::decode(body).unwrap().resource_spans {
            let attributes = batch.resource.unwrap().attributes;
            let name = attributes.into_iter().find(|attribute| attribute.key == "service.name");
            let Some(Value::StringValue(service)) = name.unwrap().value.unwrap().value else {
                panic!("service.name is not text");
            };
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
            received.lock().extend(spans.map(|span| (service.clone(), span)));
        }
    };
    tokio::spawn(
        axum::serve(listener, Router::new().route("/v1/traces", post(export))).into_future(),
    );
    spans
}

/// The services of a span's ancestors and of the span itself, from the root down, without repeats.
fn lineage<'a>(spans: &'a [(String, Span)], leaf: &'a (String, Span)) -> Vec<&'a str> {
    let parent = |(_, child): &&(String, Span)| {
        spans.iter().find(|(_, span)| {
            span.span_id == child.parent_span_id && span.trace_id == child.trace_id
        })
    };
    let mut services: Vec<_> =
        std::iter::successors(Some(leaf), parent).map(|(service, _)| service.as_str()).collect();
    services.dedup();
    services.reverse();
    services
}

async fn run_a_job_that_fails_once(lane: &Lane) {
    lane.node.automate(|pod| {
        if pod.attempt == 0 { Life::ends(Outcome::exit(1)) } else { Life::succeeds() }
    });
    lane.create(job("a").annotation("jobwright.dev/backoff-base", "1s")).await;
    assert_eq!(lane.wait_complete("a").await.failed(), 1);
}

#[tokio::test]
async fn one_trace_follows_a_failed_pod_through_the_scheduler_to_its_replacement() {
    let (listener, endpoint) = listen().await;
    let spans = receive(listener);
    let lane = Lane::all()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)
        .env("OTEL_BSP_SCHEDULE_DELAY", "100")
        .start()
        .await;
    run_a_job_that_fails_once(&lane).await;
    eventually("a trace from the tracker through the scheduler and back", async || {
        let spans = spans.lock();
        let found = spans.iter().any(|span| {
            lineage(&spans, span) == ["job-tracker", "backoff-scheduler", "job-tracker"]
        });
        let seen: Vec<_> = spans.iter().map(|span| (&span.1.name, lineage(&spans, span))).collect();
        if found { Ok(()) } else { Err(format!("{seen:?}")) }
    })
    .await;
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_neither_jobs_nor_a_stop() {
    let (_never_accepts, endpoint) = listen().await;
    // Anything that waited for an export would outlast the test's patience.
    let lane = Lane::all()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
        .env("OTEL_BSP_SCHEDULE_DELAY", "10")
        .start()
        .await;
    run_a_job_that_fails_once(&lane).await;
    lane.patch("a", json!({"spec": {"ttlSecondsAfterFinished": 0}})).await;
    lane.wait_gone("a").await;
    for replica in lane.services().all() {
        assert!(replica.terminate().await.unwrap().success());
    }
}

#[tokio::test]
async fn a_collector_that_refuses_connections_is_reported() {
    let closed = jobwright_sandbox::Port::reserve().unwrap();
    let lane = Lane::all()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", closed.addr()))
        .env("OTEL_BSP_SCHEDULE_DELAY", "10")
        .start()
        .await;
    run_a_job_that_fails_once(&lane).await;
    wait_log(&lane.replica(Service::Scheduler), "the OTLP collector takes no spans").await;
}
