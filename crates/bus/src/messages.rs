//! Typed publish and subscribe.

use std::marker::PhantomData;

use async_nats::{HeaderMap, HeaderValue, Subscriber};
use futures::{FutureExt, StreamExt};
use jobwright_events::Message;
use opentelemetry::{KeyValue, metrics::Counter};
use tracing::warn;

use crate::Bus;

const TRACEPARENT: &str = "traceparent";

/// The subject was malformed or the connection is closed for good.
#[derive(Debug, thiserror::Error)]
#[error("cannot subscribe to {subject}: {cause}")]
pub struct SubscribeError {
    subject: String,
    cause: async_nats::SubscribeError,
}

/// A message and the trace that it belongs to.
#[derive(Debug, Clone)]
pub struct Received<M> {
    /// The message.
    pub message: M,
    /// Its W3C `traceparent` header.
    pub traceparent: Option<String>,
}

/// The messages of one type, from the moment of subscribing.
pub struct Subscription<M> {
    subscriber: Subscriber,
    counters: Counters,
    message: PhantomData<fn() -> M>,
}

impl Bus {
    /// Queues a message without waiting, and says whether it did.
    ///
    /// While disconnected the message is dropped: sent late, it would only describe the past.
    pub fn publish<M: Message>(&self, message: &M, traceparent: Option<&str>) -> bool {
        let queued = self.connected() && self.try_queue(message, traceparent).is_some();
        self.counters.count::<M>(if queued { "published" } else { "dropped" });
        queued
    }

    fn try_queue<M: Message>(&self, message: &M, traceparent: Option<&str>) -> Option<()> {
        let mut headers = HeaderMap::new();
        if let Some(value) = traceparent.and_then(|text| text.parse::<HeaderValue>().ok()) {
            headers.insert(TRACEPARENT, value);
        }
        let payload = message.encode().ok()?.into();
        let sending = self.client.publish_with_headers(message.subject(), headers, payload);
        // Unconstrained, or a task that has used up its turn would find the queue "full".
        tokio::task::unconstrained(sending).now_or_never()?.ok()
    }

    /// Hears every message of a type. In a `queue_group`, only one member hears each.
    pub async fn subscribe<M: Message>(
        &self,
        queue_group: Option<&str>,
    ) -> Result<Subscription<M>, SubscribeError> {
        let subscriber = match queue_group {
            Some(group) => self.client.queue_subscribe(M::filter(), group.to_owned()).await,
            None => self.client.subscribe(M::filter()).await,
        };
        self.counters.expect::<M>();
        Ok(Subscription {
            subscriber: subscriber
                .map_err(|cause| SubscribeError { subject: M::filter(), cause })?,
            counters: self.counters.clone(),
            message: PhantomData,
        })
    }
}

impl<M: Message> Subscription<M> {
    /// The next message that can be decoded; others are logged, counted and skipped.
    ///
    /// Safe to cancel. It waits through any outage, and for ever once the connection is closed.
    pub async fn next(&mut self) -> Received<M> {
        while let Some(raw) = self.subscriber.next().await {
            match M::decode(&raw.payload) {
                Ok(message) => {
                    self.counters.count::<M>("received");
                    let header = raw.headers.as_ref().and_then(|headers| headers.get(TRACEPARENT));
                    return Received { message, traceparent: header.map(ToString::to_string) };
                }
                Err(error) => {
                    self.counters.count::<M>("undecodable");
                    let error = error.to_string();
                    let error = jobwright_model::text::clip(&error, 300);
                    warn!(subject = %raw.subject, error, "skipping an undecodable message");
                }
            }
        }
        std::future::pending().await
    }
}

#[derive(Clone)]
pub(crate) struct Counters(Counter<u64>);

impl Counters {
    pub(crate) fn new() -> Self {
        let counter = opentelemetry::global::meter("jobwright")
            .u64_counter("jobwright_bus_messages_total")
            .with_description("Messages on NATS, by topic and by what became of them")
            .build();
        Self(counter)
    }

    fn count<M: Message>(&self, result: &'static str) {
        self.add::<M>(result, 1);
    }

    /// Starts the series at 0, so that the very first bad message shows as an increase.
    fn expect<M: Message>(&self) {
        self.add::<M>("undecodable", 0);
    }

    fn add<M: Message>(&self, result: &'static str, amount: u64) {
        self.0.add(amount, &[KeyValue::new("topic", M::TOPIC), KeyValue::new("result", result)]);
    }
}
