//! Overhears what the services say on NATS.

use std::marker::PhantomData;

use futures::StreamExt;
use jiff::Timestamp;
use jobwright_events::{Message, RetryDue};
use jobwright_sandbox::Outcome;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::{Lane, Must, PATIENCE, secs};

/// A subscription to every message of one type.
pub struct Overheard<M>(async_nats::Subscriber, PhantomData<M>);

impl<M: Message> Overheard<M> {
    /// Skips messages until one satisfies `test`.
    pub async fn until(&mut self, what: &str, test: impl Fn(&M) -> bool) -> M {
        let hearing = async {
            loop {
                let next = self.0.next().await.expect("the subscription has ended");
                let message = M::decode(&next.payload).must("decode a message");
                if test(&message) {
                    return message;
                }
            }
        };
        tokio::time::timeout(PATIENCE, hearing).await.must(&format!("hear of {what}"))
    }
}

impl Overheard<RetryDue> {
    /// When the scheduler says that the backoff after this pod ended.
    pub async fn after(&mut self, pod: &Pod) -> Timestamp {
        let uid = pod.uid().unwrap_or_default();
        self.until("a due retry", |due| *due.retry.failed_pod == uid).await.not_before
    }
}

impl Lane {
    /// Subscribes to the messages of one type, from now on.
    pub async fn listen<M: Message>(&self) -> Overheard<M> {
        let nats = self.nats_client().await;
        let subscriber = nats.subscribe(M::filter()).await.must("subscribe");
        nats.flush().await.must("subscribe");
        Overheard(subscriber, PhantomData)
    }

    /// Ends the Job's pods, one after another, with these codes, dated a day back so that nothing
    /// has to wait. Returns the seconds of backoff after each failure.
    pub async fn waits_after(&self, job: &str, exit_codes: &[i32]) -> Vec<i64> {
        let mut releases = self.listen::<RetryDue>().await;
        let mut finished_at =
            Timestamp::from_second(Timestamp::now().as_second() - 86_400).must("go back a day");
        let mut waits = Vec::new();
        for &code in exit_codes {
            let pod = self.wait_pod(job).await;
            finished_at += secs(1000);
            self.end(&pod, Outcome::exit(code).at(finished_at)).await;
            if code != 0 {
                waits.push(finished_at.duration_until(releases.after(&pod).await).as_secs());
            }
        }
        waits
    }
}
