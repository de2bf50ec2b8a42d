//! What to ask of the API server.

use std::fmt;

use http::Method;
use jobwright_model::{Uid, Version};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::Serialize;
use serde_json::json;
use smol_str::SmolStr;

const JSON: &str = "application/json";

/// A kind of object that the API server serves.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Resource {
    /// Group and version, such as `batch/v1`, or `v1` for the core group.
    pub api_version: SmolStr,
    /// The name in paths, such as `jobs`.
    pub plural: SmolStr,
}

impl Resource {
    /// `batch/v1` Jobs.
    pub const JOBS: Self = Self::built_in("batch/v1", "jobs");
    /// Pods.
    pub const PODS: Self = Self::built_in("v1", "pods");
    /// Namespaces.
    pub const NAMESPACES: Self = Self::built_in("v1", "namespaces");
    /// Core Events.
    pub const EVENTS: Self = Self::built_in("v1", "events");
    /// ConfigMaps.
    pub const CONFIG_MAPS: Self = Self::built_in("v1", "configmaps");
    /// Leases.
    pub const LEASES: Self = Self::built_in("coordination.k8s.io/v1", "leases");
    /// CronJobs.
    pub const CRON_JOBS: Self = Self::built_in("batch/v1", "cronjobs");
    /// MutatingWebhookConfigurations.
    pub const MUTATING_WEBHOOKS: Self =
        Self::built_in("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations");

    const fn built_in(api_version: &'static str, plural: &'static str) -> Self {
        Self { api_version: SmolStr::new_static(api_version), plural: SmolStr::new_static(plural) }
    }

    /// The path of the collection in `namespace`, or in all namespaces if that is empty.
    fn path(&self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let Self { api_version, plural } = self;
        match namespace {
            "" => format!("/{root}/{api_version}/{plural}"),
            _ => format!("/{root}/{api_version}/namespaces/{}/{plural}", segment(namespace)),
        }
    }
}

/// Text as one path segment. An owner reference, for one, can hold any name.
fn segment(text: &str) -> PercentEncode<'_> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, ESCAPED)
}

/// What the requests of one kind have in common, whatever object they are about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Shape {
    pub(super) of: Resource,
    method: Method,
    verb: &'static str,
    is_namespaced: bool,
    is_status: bool,
    content_type: &'static str,
}

impl Shape {
    /// A request of this kind that changes nothing, and whose answer no webhook or quota decides.
    ///
    /// A write is a dry run with a body that is no object. The API server turns that down after it
    /// has checked our rights, and before it asks anyone else. A deletion is of an object that does
    /// not exist, because before Kubernetes 1.35 a body that is no object gets a 500 there.
    pub(crate) fn probe(&self, namespace: &str) -> Call {
        const NAME: &str = "jobwright-probe";
        let namespace = if self.is_namespaced { namespace } else { "" };
        let call = match self.verb {
            "list" => Call::list(&self.of, namespace).with_name(NAME),
            "create" => Call::create(&self.of, namespace, &()),
            verb => Call::named(self.method.clone(), verb, &self.of, namespace, NAME),
        };
        let mut call = if self.is_status { call.status() } else { call };
        if self.method == Method::DELETE {
            let options = json!({ "dryRun": ["All"], "preconditions": { "uid": NAME } });
            call = call.with_body(JSON, &options);
        } else if self.method != Method::GET {
            call = call.with_body(self.content_type, &json!([])).query("dryRun", "All");
        }
        Call { of: None, ..call.without_rate_limit() }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = if self.is_status { "/status" } else { "" };
        write!(f, "{} {}{status}", self.verb, self.of.plural)
    }
}

/// One request. An empty namespace means all namespaces, or a cluster-scoped object.
#[derive(Debug, Clone)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent choices")]
pub struct Call {
    pub(super) method: Method,
    pub(super) verb: &'static str,
    pub(super) resource: SmolStr,
    pub(super) uri: String,
    pub(super) content_type: &'static str,
    pub(super) body: Result<Vec<u8>, String>,
    pub(super) metadata_only: bool,
    pub(super) rate_limited: bool,
    /// `None` if how it goes says nothing about our use of a resource.
    pub(crate) of: Option<Resource>,
    pub(super) namespace: SmolStr,
    in_protobuf: bool,
    pub(crate) is_large: bool,
    pub(crate) start: Start,
    pub(crate) needed_only_for_work: bool,
    holds_our_writes: bool,
}

/// How a [`Watch`](crate::Watch) gets its first list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Consistent,
    Cached,
    CachedWithOutlines,
}

impl Call {
    fn new(method: Method, verb: &'static str, resource: SmolStr, uri: String) -> Self {
        let body = Ok(Vec::new());
        Self {
            method,
            verb,
            resource,
            uri,
            content_type: JSON,
            body,
            metadata_only: false,
            rate_limited: true,
            of: None,
            namespace: SmolStr::default(),
            in_protobuf: false,
            is_large: false,
            start: Start::Consistent,
            needed_only_for_work: false,
            holds_our_writes: false,
        }
    }

    fn collection(method: Method, verb: &'static str, of: &Resource, namespace: &str) -> Self {
        let call = Self::new(method, verb, of.plural.clone(), of.path(namespace));
        Self { of: Some(of.clone()), namespace: namespace.into(), ..call }
    }

    fn named(
        method: Method,
        verb: &'static str,
        of: &Resource,
        namespace: &str,
        name: &str,
    ) -> Self {
        let call = Self::collection(method, verb, of, namespace);
        Self { uri: format!("{}/{}", call.uri, segment(name)), ..call }
    }

    fn with_body(self, content_type: &'static str, body: &impl Serialize) -> Self {
        Self {
            content_type,
            body: serde_json::to_vec(body).map_err(|error| error.to_string()),
            ..self
        }
    }

    /// Reads a path that is no resource, such as `/apis`.
    pub fn discover(path: impl Into<String>) -> Self {
        Self::new(Method::GET, "get", "discovery".into(), path.into())
    }

    /// Reads one object, consistently.
    pub fn get(of: &Resource, namespace: &str, name: &str) -> Self {
        Self::named(Method::GET, "get", of, namespace, name)
    }

    /// Reads a pod's log, with [`Api::bytes`](super::Api::bytes).
    pub fn log(namespace: &str, pod: &str) -> Self {
        let uri = format!("{}/{}/log", Resource::PODS.path(namespace), segment(pod));
        Self::new(Method::GET, "get", "pods/log".into(), uri)
    }

    /// Names a collection, for [`Api::list`](super::Api::list) or a [`Watch`](crate::Watch).
    pub fn list(of: &Resource, namespace: &str) -> Self {
        Self::collection(Method::GET, "list", of, namespace)
    }

    /// Creates an object.
    pub fn create(of: &Resource, namespace: &str, object: &impl Serialize) -> Self {
        Self::collection(Method::POST, "create", of, namespace).with_body(JSON, object)
    }

    /// Replaces an object. Fields that `object` lacks are lost, so patch what others write too.
    pub fn replace(of: &Resource, namespace: &str, name: &str, object: &impl Serialize) -> Self {
        Self::named(Method::PUT, "update", of, namespace, name).with_body(JSON, object)
    }

    /// Applies a JSON merge patch, which replaces a list whole.
    pub fn merge(of: &Resource, namespace: &str, name: &str, patch: &impl Serialize) -> Self {
        Self::named(Method::PATCH, "patch", of, namespace, name)
            .with_body("application/merge-patch+json", patch)
    }

    /// Applies a strategic merge patch.
    pub fn strategic(of: &Resource, namespace: &str, name: &str, patch: &impl Serialize) -> Self {
        Self::named(Method::PATCH, "patch", of, namespace, name)
            .with_body("application/strategic-merge-patch+json", patch)
    }

    /// Deletes the object with this UID, if given only at this version, and if given with this
    /// propagation policy.
    pub fn delete(
        of: &Resource,
        namespace: &str,
        name: &str,
        uid: &Uid,
        version: Option<Version>,
        propagation: Option<&str>,
    ) -> Self {
        let options = json!({
            "preconditions": { "uid": uid, "resourceVersion": version },
            "propagationPolicy": propagation,
        });
        Self::named(Method::DELETE, "delete", of, namespace, name).with_body(JSON, &options)
    }

    /// Deletes a pod without waiting for its node, on the same preconditions.
    pub fn force_delete(namespace: &str, name: &str, uid: &Uid, version: Option<Version>) -> Self {
        let options = json!({
            "preconditions": { "uid": uid, "resourceVersion": version },
            "gracePeriodSeconds": 0,
        });
        Self::named(Method::DELETE, "delete", &Resource::PODS, namespace, name)
            .with_body(JSON, &options)
    }

    /// Aims a call at the object's `status` subresource. It must precede any [`Self::query`].
    pub fn status(mut self) -> Self {
        self.uri.push_str("/status");
        Self { resource: format!("{}/status", self.resource).into(), ..self }
    }

    /// Adds a query parameter, such as `labelSelector`.
    pub fn query(mut self, key: &str, value: &str) -> Self {
        self.uri.push(if self.uri.contains('?') { '&' } else { '?' });
        self.uri.push_str(key);
        self.uri.push('=');
        self.uri.extend(url::form_urlencoded::byte_serialize(value.as_bytes()));
        self
    }

    /// Narrows a list to the object of this name.
    pub fn with_name(self, name: &str) -> Self {
        let escaped = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        self.query("fieldSelector", &format!("metadata.name={escaped}"))
    }

    /// Asks a read for metadata only.
    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    /// Exempts a call from `api_qps`: a Lease, for one, must not lapse behind a queue of work.
    pub fn without_rate_limit(self) -> Self {
        Self { rate_limited: false, ..self }
    }

    /// Asks for a list in one reply. The API server can serve that from its watch cache, where
    /// later pages may make etcd read every object, selected or not.
    pub fn large(self) -> Self {
        Self { is_large: true, ..self }
    }

    /// Lets a [`Watch`](crate::Watch) of a [large](Self::large) list start from the watch cache.
    /// Its first list may then be any age, as if the watch lagged. Later lists are consistent.
    pub fn starting_cached(self) -> Self {
        Self { start: Start::Cached, ..self.large() }
    }

    /// Like [`Self::starting_cached`], for a watch of Jobs, without a selector, that has little use
    /// for those that have succeeded. Its first list may show of those only the metadata,
    /// `managedBy`, the TTL, the template's labels and annotations, and each condition's type,
    /// status and time. It may also show a Job twice, or newer than the first changes do.
    pub fn starting_in_outline(self) -> Self {
        Self { start: Start::CachedWithOutlines, ..self.large() }
    }

    /// Lets a watch be silent for up to a minute unnoticed while the service
    /// [is idle](super::Api::set_idle).
    pub fn needed_only_for_work(self) -> Self {
        Self { needed_only_for_work: true, ..self }
    }

    /// Promises that the selector matches whatever this process writes, outside the Namespaces that
    /// have a watch of their own. A watch that does not show such a write is known to be stuck.
    pub fn holding_our_writes(self) -> Self {
        Self { holds_our_writes: true, ..self }
    }

    /// Asks a list for outlines.
    pub(crate) fn in_protobuf(self) -> Self {
        Self { in_protobuf: true, ..self }
    }

    /// The same list without its selectors.
    pub(super) fn unfiltered(&self) -> Self {
        let path = self.uri.split('?').next().unwrap_or_default();
        Self { uri: path.to_owned(), ..self.clone() }
    }

    pub(crate) fn watch_from(self, version: Version) -> Self {
        Self { verb: "watch", ..self.without_rate_limit() }
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("resourceVersion", &version.to_string())
    }

    pub(crate) fn resource(&self) -> &SmolStr {
        &self.resource
    }

    pub(super) fn shape(&self) -> Option<Shape> {
        self.of.clone().map(|of| Shape {
            is_status: self.resource != of.plural,
            of,
            method: self.method.clone(),
            verb: self.verb,
            is_namespaced: !self.namespace.is_empty(),
            content_type: self.content_type,
        })
    }

    /// Whether it names all that we write of its resource, in its Namespace or in all.
    pub(super) fn holds_our_writes(&self) -> bool {
        self.holds_our_writes || !self.uri.contains('?')
    }

    pub(super) fn accept(&self) -> &'static str {
        match (self.in_protobuf, self.metadata_only, self.verb) {
            (false, false, _) => JSON,
            (false, true, "list") => {
                "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
            }
            (false, true, _) => {
                "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
            }
            (true, false, _) => "application/vnd.kubernetes.protobuf,application/json",
            (true, true, _) => {
                "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_needs_the_same_right_but_is_a_dry_run_in_our_own_namespace() {
        let write = Call::merge(&Resource::JOBS, "team", "a", &json!({})).status();
        let probe = write.shape().unwrap().probe("ours");
        let uri = "/apis/batch/v1/namespaces/ours/jobs/jobwright-probe/status?dryRun=All";
        assert_eq!((&probe.method, probe.uri.as_str()), (&Method::PATCH, uri));
        assert_eq!((probe.shape(), probe.body), (None, Ok(b"[]".to_vec())));
    }

    #[test]
    fn users_text_cannot_change_the_shape_of_a_request() {
        let call = Call::get(&Resource::JOBS, "team", "../a?b").query("labelSelector", "a=b&c");
        assert_eq!(
            call.uri,
            "/apis/batch/v1/namespaces/team/jobs/..%2Fa%3Fb?labelSelector=a%3Db%26c"
        );
    }
}
