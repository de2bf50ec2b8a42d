//! The scheduler's metrics.

use std::sync::Arc;

use jiff::Timestamp;
use jobwright_events::RetryDue;
use jobwright_runtime::metrics::doubling_buckets;
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram, Meter},
};
use parking_lot::Mutex;

use crate::Stats;

pub(crate) struct Metrics {
    stats: Arc<Mutex<Stats>>,
    released: Counter<u64>,
    delay: Histogram<f64>,
}

impl Metrics {
    pub(crate) fn new(meter: &Meter) -> Self {
        let stats = Arc::new(Mutex::new(Stats::default()));
        let observed = stats.clone();
        meter
            .u64_observable_gauge("jobwright_scheduler_timers")
            .with_description("Retries held back by their backoff (waiting) or by a rate (queued)")
            .with_callback(move |gauge| {
                let stats = *observed.lock();
                for (state, count) in [("waiting", stats.waiting), ("queued", stats.queued)] {
                    gauge.observe(count, &[KeyValue::new("state", state)]);
                }
            })
            .build();
        let observed = stats.clone();
        meter
            .u64_observable_counter("jobwright_scheduler_timers_dropped_total")
            .with_description("Timers dropped before their retry was released")
            .with_callback(move |counter| {
                let stats = *observed.lock();
                for (reason, count) in [
                    ("superseded", stats.superseded),
                    ("finished", stats.finished),
                    ("abandoned", stats.abandoned),
                    ("overflowed", stats.overflowed),
                ] {
                    counter.observe(count, &[KeyValue::new("reason", reason)]);
                }
            })
            .build();
        let released = meter
            .u64_counter("jobwright_scheduler_retries_released_total")
            .with_description("Answers that a retry is due, repeats included")
            .build();
        released.add(0, &[]);
        let delay = meter
            .f64_histogram("jobwright_scheduler_release_delay_seconds")
            .with_description("Time from the end of a backoff to the answer that the retry is due")
            .with_boundaries(doubling_buckets(0.001, 20))
            .build();
        Self { stats, released, delay }
    }

    pub(crate) fn show(&self, stats: Stats) {
        *self.stats.lock() = stats;
    }

    pub(crate) fn released(&self, due: &RetryDue, now: Timestamp) {
        self.released.add(1, &[]);
        self.delay.record(now.duration_since(due.not_before).as_secs_f64().max(0.0), &[]);
    }
}
