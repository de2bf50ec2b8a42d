//! Requests to the API server: each sent once, under a deadline, and measured.

mod call;
mod decode;
mod health;
pub(crate) mod list;
pub(crate) mod outline;
pub(crate) mod reply;

use std::{
    error::Error,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
pub(crate) use call::Start;
pub use call::{Call, Resource};
use health::Health;
use http::{
    Response,
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, RETRY_AFTER, USER_AGENT},
};
use jobwright_model::{ApiError, Receipt, policy::Rate};
use kube::client::Body;
use opentelemetry::{
    KeyValue, global,
    metrics::{Counter, Histogram},
};
use parking_lot::{Mutex, MutexGuard};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use crate::{ClusterSettings, bucket::Bucket, timeline::Timeline};

/// Why no client could be made. The API server need not be up for that.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// There is neither a kubeconfig nor a service account.
    #[error("cannot find a cluster; set KUBECONFIG or run in a pod")]
    Config(#[from] kube::config::InferConfigError),
    /// The certificates or credentials cannot be used.
    #[error("cannot use the cluster's configuration")]
    Client(#[from] kube::Error),
}

/// A connection to the API server. Clones share it, and its `api_qps` budget.
#[derive(Clone)]
pub struct Api(Arc<Shared>);

struct Shared {
    client: kube::Client,
    user_agent: String,
    timeout: Duration,
    budget: Option<Mutex<Bucket>>,
    requests: Counter<u64>,
    latency: Histogram<f64>,
    undecodable: Counter<u64>,
    timeline: Timeline,
    health: Mutex<Health>,
    idle: AtomicBool,
}

impl Api {
    /// Resolves the cluster as kubectl does, else from inside a pod.
    pub async fn find_cluster() -> Result<kube::Config, ConnectError> {
        let mut config = kube::Config::infer().await?;
        if let Ok(file) = kube::config::Kubeconfig::read() {
            crate::choose_proxy(&mut config, &file, None);
        }
        Ok(config)
    }

    /// Connects to the cluster that [`Self::find_cluster`] finds.
    pub async fn connect(service: &str, settings: &ClusterSettings) -> Result<Self, ConnectError> {
        let mut config = Self::find_cluster().await?;
        // kube would resend a create that timed out, which may have been applied.
        config.default_retry = false;
        Ok(Self::with_client(config.try_into()?, service, settings.api_timeout.0, settings.api_qps))
    }

    /// Uses a client that the caller has set up, with a deadline for each request.
    pub fn with_client(
        client: kube::Client,
        service: &str,
        timeout: Duration,
        qps: Option<Rate>,
    ) -> Self {
        let budget = qps.map(|qps| {
            let second = Duration::from_secs(1).as_nanos() / qps.interval().as_nanos().max(1);
            let burst = u32::try_from(second).unwrap_or(u32::MAX).max(1);
            Mutex::new(Bucket::new(qps.interval(), burst, Instant::now()))
        });
        let meter = global::meter("jobwright");
        Self(Arc::new(Shared {
            client,
            user_agent: format!("jobwright-{service}/{}", env!("CARGO_PKG_VERSION")),
            timeout,
            budget,
            timeline: Timeline::new(),
            health: Mutex::default(),
            idle: AtomicBool::new(false),
            requests: meter
                .u64_counter("jobwright_api_requests_total")
                .with_description("Requests to the API server; code is none if no answer came")
                .build(),
            latency: meter
                .f64_histogram("jobwright_api_request_duration_seconds")
                .with_description("Time until the API server answered")
                .with_boundaries(vec![
                    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
                ])
                .build(),
            undecodable: meter
                .u64_counter("jobwright_undecodable_objects_total")
                .with_description("Kubernetes objects that could not be read and were left alone")
                .build(),
        }))
    }

    /// The namespace of the kubeconfig's context, or the pod's own.
    pub fn default_namespace(&self) -> &str {
        self.0.client.default_namespace()
    }

    /// How long a request made now would wait for `api_qps`. A caller that waits first can
    /// decide what to send on fresher facts.
    pub fn rate_limit_wait(&self) -> Duration {
        self.0.budget.as_ref().map_or(Duration::ZERO, |budget| budget.lock().wait(Instant::now()))
    }

    /// The time between requests that `api_qps` allows; zero if there is no limit.
    pub(crate) fn interval(&self) -> Duration {
        self.0.budget.as_ref().map_or(Duration::ZERO, |budget| budget.lock().interval)
    }

    pub(crate) fn timeline(&self) -> &Timeline {
        &self.0.timeline
    }

    pub(crate) fn health(&self) -> MutexGuard<'_, Health> {
        self.0.health.lock()
    }

    /// Says whether the service has nothing to do. While that lasts, its Lease is renewed less
    /// often, and watches that are [needed only for work](Call::needed_only_for_work) are checked
    /// less often.
    pub fn set_idle(&self, idle: bool) {
        self.0.idle.store(idle, Relaxed);
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.0.idle.load(Relaxed)
    }

    /// Reads an object.
    pub fn read<T: DeserializeOwned>(
        &self,
        call: Call,
    ) -> impl Future<Output = Result<T, ApiError>> + use<T> {
        let accept = call.accept();
        let sent = self.send(call, accept);
        async { serde_json::from_slice(&sent.await?).map_err(|error| unreadable(&error)) }
    }

    /// Reads an answer that is not JSON.
    pub fn bytes(&self, call: Call) -> impl Future<Output = Result<Bytes, ApiError>> + use<> {
        self.send(call, "*/*")
    }

    /// Creates or changes an object. The request is sent at most once.
    ///
    /// After an error that [is unclear](ApiError::is_unclear), or once the future is dropped, the
    /// write may have been applied, or may still be. So make it safe to repeat: a fixed name for a
    /// create, a UID or resourceVersion for the rest. A 404 or 409 may come from a webhook or a
    /// quota, and proves nothing about the object. Nothing here checks that the Lease is held.
    pub fn write(&self, call: Call) -> impl Future<Output = Result<Receipt, ApiError>> + use<> {
        let changed = self.change(call);
        async { Ok(changed.await??.receipt) }
    }

    /// Like [`Self::write`], and tells whether the object was stored with this label. A webhook
    /// may have taken it off.
    pub fn write_labelled(
        &self,
        call: Call,
        label: &'static str,
    ) -> impl Future<Output = Result<(Receipt, bool), ApiError>> + use<> {
        let changed = self.change(call);
        async move {
            let stored = changed.await??;
            let has_label = stored.has_label(label);
            Ok((stored.receipt, has_label))
        }
    }

    /// Like [`Self::write`], for a request whose reply is of no interest. A deletion that succeeds
    /// has only been accepted: finalizers and grace periods may keep the object for long.
    pub fn run(&self, call: Call) -> impl Future<Output = Result<(), ApiError>> + use<> {
        let changed = self.change(call);
        async { changed.await.map(drop) }
    }

    /// Makes a write, and notes the version that the watch of its object now has to reach.
    fn change(
        &self,
        call: Call,
    ) -> impl Future<Output = Result<Result<reply::Stored, ApiError>, ApiError>> + use<> {
        let (api, shape, namespace) = (self.clone(), call.shape(), call.namespace.clone());
        let sent = self.send(call, reply::ACCEPT);
        async move {
            let stored = reply::Stored::read(&sent.await?);
            if let (Some(shape), Ok(stored)) = (shape, &stored) {
                api.health().wrote(&shape.of, &namespace, stored.receipt.version);
            }
            Ok(stored)
        }
    }

    /// Reads an object, or proves that there is none.
    ///
    /// A 404 alone proves nothing, since a proxy or a webhook can send one too. So it is followed
    /// by a consistent list of that name, which needs the right to list.
    pub fn find<T: DeserializeOwned>(
        &self,
        of: &Resource,
        namespace: &str,
        name: &str,
    ) -> impl Future<Output = Result<Option<T>, ApiError>> + use<T> {
        let read = self.read(Call::get(of, namespace, name));
        let (api, list) = (self.clone(), Call::list(of, namespace).with_name(name));
        async move {
            match read.await {
                Err(error) if error.is_not_found() => {}
                other => return other.map(Some),
            }
            match api.list_all(list).await {
                Ok((found, _)) => Ok(found.into_iter().next()),
                Err(error) if error.is_not_found() => Err(ApiError::no_answer(error.message)),
                Err(error) => Err(error),
            }
        }
    }

    /// Opens a watch. The deadline covers the answer's head only.
    pub(crate) async fn stream(&self, call: Call) -> Result<Body, ApiError> {
        let accept = call.accept();
        self.exchange(call, accept, async |reply| Ok(reply.into_body())).await
    }

    fn send(
        &self,
        call: Call,
        accept: &'static str,
    ) -> impl Future<Output = Result<Bytes, ApiError>> + use<> {
        self.send_and(call, accept, |reply| reply.into_body().collect_bytes())
    }

    /// Takes its share of `api_qps` when called, not when first polled, so that [`Self::rate_limit_wait`]
    /// is true at once.
    fn send_and<T, F: Future<Output = kube::Result<T>>, R: FnOnce(Response<Body>) -> F>(
        &self,
        call: Call,
        accept: &'static str,
        read: R,
    ) -> impl Future<Output = Result<T, ApiError>> + use<T, F, R> {
        let budget = self.0.budget.as_ref().filter(|_| call.rate_limited);
        let wait = budget.map(|budget| budget.lock().reserve(Instant::now()));
        let api = self.clone();
        async move {
            if let Some(wait) = wait.filter(|wait| !wait.is_zero()) {
                sleep(wait).await;
            }
            let shape = call.shape().inspect(|shape| api.health().sent(shape, Instant::now()));
            let answer = api.exchange(call, accept, read).await;
            if let Some(shape) = shape {
                api.health().answered(&shape, answer.as_ref().err());
            }
            answer
        }
    }

    async fn exchange<T, F: Future<Output = kube::Result<T>>>(
        &self,
        call: Call,
        accept: &'static str,
        read: impl FnOnce(Response<Body>) -> F,
    ) -> Result<T, ApiError> {
        let mut request = http::Request::builder();
        // kube asks for gzip unless the kubeconfig forbids it, and cannot read a watch that has it.
        if call.verb != "list" {
            request = request.header(ACCEPT_ENCODING, "identity");
        }
        let request = request
            .method(call.method)
            .uri(call.uri)
            .header(ACCEPT, accept)
            .header(CONTENT_TYPE, call.content_type)
            .header(USER_AGENT, &self.0.user_agent)
            .body(call.body.map_err(ApiError::no_answer)?.into())
            .map_err(|error| broken(&error))?;
        let began = Instant::now();
        let answer = timeout(self.0.timeout, async {
            let reply = self.0.client.send(request).await.map_err(|error| broken(&error))?;
            let status = reply.status();
            if status.is_success() {
                return Ok((status.as_u16(), read(reply).await.map_err(|error| broken(&error))?));
            }
            let (head, body) = reply.into_parts();
            let retry_after =
                head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let body = body.collect_bytes().await.unwrap_or_default();
            Err(reply::error(head.status.as_u16(), retry_after, &body))
        })
        .await
        .unwrap_or_else(|_| {
            Err(ApiError::no_answer(format!("no answer within {:?}", self.0.timeout)))
        });

        let code = answer.as_ref().map_or_else(|error| error.code, |(code, _)| Some(*code));
        let labels = [
            KeyValue::new("verb", call.verb),
            KeyValue::new("resource", call.resource.to_string()),
            KeyValue::new("code", code.map_or_else(|| "none".to_owned(), |code| code.to_string())),
        ];
        self.0.requests.add(1, &labels);
        self.0.latency.record(began.elapsed().as_secs_f64(), &labels[..2]);
        answer.map(|(_, content)| content)
    }
}

pub(crate) fn unreadable(error: &serde_json::Error) -> ApiError {
    ApiError::no_answer(format!("cannot read the answer: {error}"))
}

/// Transport errors say what happened only in their innermost cause.
pub(crate) fn broken(error: &(dyn Error + 'static)) -> ApiError {
    let cause = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    ApiError::no_answer(format!("no answer from the API server: {cause}"))
}
