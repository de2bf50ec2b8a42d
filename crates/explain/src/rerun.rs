//! The manifest of a new Job that does the work of an earlier one again.

use jobwright_archive::Run;
use jobwright_core::{
    Job,
    decide::{claim::KUEUE_LABEL, selection},
    job::{KUEUE_PREFIX, RETRY_OF, RETRY_OF_UID, UNRECORDED},
    lessons,
    resources::{Holder, Resources, Size},
    state,
};
use jobwright_events::{Causes, Outcome};
use jobwright_model::{
    BUILT_IN_CONTROLLER, CONTROLLER, IndexSet, Memory,
    meta::{NAME_LABELS, UID_LABELS},
    policy::PREFIX,
    text::clip,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Reader,
    replicas::{self, Replica, Service},
    words,
};

const SUFFIX: &str = "-retry-";
/// The API server adds five characters. The name, a dash and any index must fit in a hostname.
const LONGEST_STEM: usize = 63 - SUFFIX.len() - 5 - "-2147483647".len();
/// The API server allows 256 KiB for all annotations together, and the state needs its share.
const LONGEST_LIST: usize = 200 * 1024;
/// The keys by which a tool would take the new Job for its own, and then delete or miss it.
const OF_OTHER_TOOLS: [&str; 9] = [
    "helm.sh/hook",
    "meta.helm.sh/",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "applyset.kubernetes.io/",
    "kapp.k14s.io/",
    "jobset.sigs.k8s.io/",
    "batch.kubernetes.io/cronjob-",
];
/// Those of Kueue's keys that a user chooses. It adds the others for one admission.
const OF_KUEUE_USERS: [&str; 5] = [
    KUEUE_LABEL,
    "kueue.x-k8s.io/priority-class",
    "kueue.x-k8s.io/max-exec-time-seconds",
    "kueue.x-k8s.io/job-",
    "kueue.x-k8s.io/podset-",
];

/// How the new Job is to differ.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Changes {
    /// Run only the indexes that did not succeed.
    pub failed_only: bool,
    /// A new memory limit.
    pub memory: Option<Memory>,
    /// The container that gets it. By default it is those that were OOM-killed, or the only one.
    pub container: Option<String>,
    /// Why the origin's pods failed, if it no longer says so itself.
    pub causes: Causes,
}

/// A Job to create.
#[derive(Debug)]
#[non_exhaustive]
pub struct Rerun {
    /// Its manifest. The API server completes its name.
    pub manifest: Value,
    /// How it differs from its origin, in sentences.
    pub notes: Vec<String>,
}

impl Rerun {
    /// Makes sure that no tracker would run indexes that it is to skip. Gives the replicas if they
    /// had to be read, and could be: most users may not, and then nothing is known.
    pub async fn check(&self, reader: &Reader) -> Result<Option<Vec<Replica>>, &'static str> {
        let skips = self.manifest["metadata"]["annotations"].get(only_indexes()).is_some();
        let all = if skips { replicas::find(reader).await.ok() } else { None };
        let is_old = |all: &[Replica]| replicas::live(all, Service::Tracker).any(|it| !it.heals);
        if all.as_deref().is_some_and(is_old) {
            return Err(
                "a job-tracker is too old to skip indexes, and would run them all; upgrade it first",
            );
        }
        Ok(all)
    }

    /// From a finished Job as the API server gave it. An error is a sentence for the user.
    pub fn of(origin: &Value, changes: &Changes) -> Result<Self, String> {
        let job: Job = serde_json::from_str(&origin.to_string())
            .map_err(|error| format!("cannot read the Job: {error}"))?;
        let (name, mut manifest) = (&job.id.name, without_history(origin.clone()));
        if job.status.finished().is_none() {
            return Err(format!(
                "Job {name} has not finished; a second Job would do its work twice"
            ));
        }
        let stem = name.rsplit_once(SUFFIX).filter(|_| job.labels.contains_key(RETRY_OF));
        let stem = clip(stem.map_or(name.as_str(), |(stem, _)| stem), LONGEST_STEM);
        let metadata = &mut manifest["metadata"];
        *metadata = json!({
            "namespace": job.id.namespace,
            "generateName": format!("{}{SUFFIX}", stem.trim_end_matches(['-', '.'])),
            "labels": metadata["labels"],
            "annotations": metadata["annotations"],
        });
        for holder in ["/metadata", "/spec/template/metadata"] {
            let is_manual = holder != "/metadata" && origin["spec"]["manualSelector"] == true;
            for map in
                ["labels", "annotations"].into_iter().filter(|it| !is_manual || *it != "labels")
            {
                retain(&mut manifest, &format!("{holder}/{map}"), is_worth_copying);
            }
        }
        // Argo CD can track by this label too. Pods keep it, for the policies that select them.
        retain(&mut manifest, "/metadata/labels", |key| key != "app.kubernetes.io/instance");
        manifest["metadata"]["labels"][RETRY_OF] = json!(clip(name, 63));
        manifest["metadata"]["labels"][RETRY_OF_UID] = json!(job.id.uid);
        // Kueue suspends its own Jobs again.
        manifest["spec"]["suspend"] = false.into();

        let mut rerun = Self { manifest, notes: Vec::new() };
        if changes.failed_only {
            rerun.narrow(&job)?;
        } else if let Some(list) =
            rerun.manifest["metadata"]["annotations"][only_indexes()].as_str()
        {
            rerun.notes.push(format!("Like {name}, it runs only the indexes {}.", clip(list, 200)));
        }
        if let Some(memory) = changes.memory {
            rerun.resize(&job, memory, changes)?;
        }
        Ok(rerun)
    }

    fn narrow(&mut self, job: &Job) -> Result<(), String> {
        let name = &job.id.name;
        let Some(completions) = job.spec.completions.filter(|_| job.spec.is_indexed()) else {
            return Err(format!(
                "Job {name} has no indexes to choose from; leave out --failed to run it again"
            ));
        };
        let left: IndexSet = job.status.completed_indexes.complement(completions);
        let list = left.to_string();
        match job.spec.managed_by.as_deref() {
            _ if left.is_empty() => return Err(format!("every index of Job {name} succeeded")),
            _ if list.len() > LONGEST_LIST => {
                return Err(format!(
                    "the list of {} takes {} KiB, and an annotation has room for {}",
                    words::count(left.len(), "index"),
                    list.len() / 1024,
                    LONGEST_LIST / 1024
                ));
            }
            // Any other controller would run every index.
            None | Some(CONTROLLER | BUILT_IN_CONTROLLER) => {
                self.manifest["spec"]["managedBy"] = CONTROLLER.into();
            }
            Some(other) => {
                return Err(format!(
                    "only Jobwright can run some indexes, and Job {name} is {other}'s"
                ));
            }
        }
        self.manifest["metadata"]["annotations"][only_indexes()] = list.into();
        self.notes.push(format!(
            "It runs {} of {completions}: {}.",
            words::count(left.len(), "index"),
            words::indexes(&left)
        ));
        if selection::succeeds_without(&job.spec, &left) {
            retain(&mut self.manifest, "/spec", |key| key != "successPolicy");
            self.notes.push(format!("It has no successPolicy, since {name} has met that."));
        }
        Ok(())
    }

    fn resize(&mut self, job: &Job, memory: Memory, changes: &Changes) -> Result<(), String> {
        let container = changes.container.as_deref();
        let spec = &mut self.manifest["spec"]["template"]["spec"];
        let resources = Resources::deserialize(&*spec).map_err(|error| error.to_string())?;
        let causes = job.lessons().causes.all.into_iter().chain(changes.causes.all.clone());
        let last_few = job.state().unwrap_or_default().failures;
        let failures = causes.map(|cause| cause.latest).chain(last_few);
        let killed = failures.filter(|failure| failure.reason.as_deref() == Some("OOMKilled"));
        let mut holders: Vec<Holder> = match container {
            Some(name) => vec![Some(name.into())],
            None => killed
                .map(|it| it.container)
                .filter(|it| it.is_some() && resources.size_of(it).is_some())
                .collect(),
        };
        let all = || words::some_of(resources.main_containers());
        if holders.is_empty() {
            holders.extend(resources.main_containers().cloned().map(Some));
            if holders.len() > 1 {
                return Err(format!(
                    "choose the container that gets the memory (--container): {}",
                    all()
                ));
            }
        }
        holders.sort();
        holders.dedup();
        let mut sizes = Vec::new();
        for holder in holders {
            let old = resources.size_of(&holder).ok_or_else(|| {
                format!(
                    "there is no container {:?}; there is {}",
                    container.unwrap_or_default(),
                    all()
                )
            })?;
            // Without a limit of its own, a default one might lie below the new request.
            sizes.push((holder, Size { limit: Some(memory), ..old.scaled_to(memory) }));
        }
        resources.make_room(&mut sizes);
        for (holder, size) in sizes {
            let (holder_words, amount) =
                (jobwright_core::remedies::holder_words(&holder), size.amount());
            self.notes.push(format!("It has {} for {holder_words}.", amount.unwrap_or_default()));
            set_memory(spec, &holder, size);
        }
        Ok(())
    }
}

/// The Job that a run was, for [`Rerun::of`]. An error is a sentence for the user.
pub fn origin(run: Run) -> Result<Value, String> {
    let why = match run.record.outcome {
        Outcome::Succeeded => "the archive keeps the specs only of Jobs that failed",
        Outcome::Failed => "the archive missed its spec, or has since removed it",
    };
    run.spec.ok_or_else(|| format!("Job {} has been deleted, and {why}", run.record.job.name))
}

fn only_indexes() -> String {
    format!("{PREFIX}only-indexes")
}

fn is_worth_copying(key: &str) -> bool {
    let is_among = |starts: &[&str]| starts.iter().any(|start| key.starts_with(start));
    !(NAME_LABELS.contains(&key)
        || is_among(&OF_OTHER_TOOLS)
        || (key.starts_with(KUEUE_PREFIX) && !is_among(&OF_KUEUE_USERS)))
}

fn set_memory(spec: &mut Value, holder: &Holder, size: Size) {
    let holder = match holder {
        None => Some(spec),
        Some(name) => {
            let lists = spec.as_object_mut().into_iter().flatten();
            let lists =
                lists.filter(|(key, _)| ["containers", "initContainers"].contains(&key.as_str()));
            lists
                .filter_map(|(_, list)| list.as_array_mut())
                .flatten()
                .find(|it| it["name"] == name.as_str())
        }
    };
    let Some(holder) = holder else { return };
    for (kind, amount) in [("limits", size.limit), ("requests", size.request)] {
        amount.inspect(|amount| holder["resources"][kind]["memory"] = json!(amount));
    }
}

fn retain(job: &mut Value, path: &str, keep: impl Fn(&str) -> bool) {
    if let Some(fields) = job.pointer_mut(path).and_then(Value::as_object_mut) {
        fields.retain(|key, _| keep(key));
    }
}

/// A Job without what its controller and the API server have added. It keeps its name and owner.
pub fn without_history(mut job: Value) -> Value {
    let is_manual = job["spec"]["manualSelector"] == true;
    let mut remove = |from: &str, keys: &[&str]| retain(&mut job, from, |key| !keys.contains(&key));
    remove("", &["status"]);
    remove(
        "/metadata",
        &["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"],
    );
    remove("/metadata/labels", &UID_LABELS);
    let applied = "kubectl.kubernetes.io/last-applied-configuration";
    remove("/metadata/annotations", &[state::ANNOTATION, lessons::ANNOTATION, applied]);
    if !is_manual {
        remove("/spec", &["selector"]);
        remove("/spec/template/metadata/labels", &UID_LABELS);
    }
    if let Some(finalizers) = job.pointer_mut("/metadata/finalizers").and_then(Value::as_array_mut)
    {
        finalizers.retain(|finalizer| finalizer != UNRECORDED);
    }
    job
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{at, condition, job_json, merge};

    fn rerun(patch: Value, changes: &Changes) -> Result<Value, String> {
        let generated =
            json!({"batch.kubernetes.io/controller-uid": "j", "job-name": "pi", "team": "a"});
        let mut job = json!({
            "metadata": {"labels": generated, "ownerReferences": [{"apiVersion": "batch/v1", "kind": "CronJob", "name": "c", "uid": "c"}]},
            "spec": {
                "completionMode": "Indexed", "completions": 6, "selector": {"matchLabels": {"batch.kubernetes.io/controller-uid": "j"}},
                "template": {"metadata": {"labels": generated}, "spec": {"containers": [{"name": "main"}]}},
            },
            "status": condition("Failed", 1),
        });
        merge(&mut job, patch);
        Rerun::of(&serde_json::from_str(&job_json(job)).unwrap(), changes).map(|it| it.manifest)
    }

    #[test]
    fn the_new_job_is_linked_to_its_origin_and_belongs_to_nobody() {
        let patch = json!({"metadata": {
            "name": "pi-retry-abcde", "finalizers": ["example.com/a"],
            "labels": {RETRY_OF: "pi", "app.kubernetes.io/instance": "app", KUEUE_LABEL: "q", "kueue.x-k8s.io/prebuilt-workload-name": "w"},
            "annotations": {state::ANNOTATION: "{}", lessons::ANNOTATION: "{}", "helm.sh/hook": "test", "note": "kept"},
        }});
        let new = rerun(patch, &Changes::default()).unwrap();
        let expected = json!({
            "namespace": "ml", "generateName": "pi-retry-", "annotations": {"note": "kept"},
            "labels": {"team": "a", KUEUE_LABEL: "q", RETRY_OF: "pi-retry-abcde", RETRY_OF_UID: "j"},
        });
        assert_eq!(new["metadata"], expected);
        assert_eq!(new["spec"]["template"]["metadata"]["labels"], json!({"team": "a"}));
        assert!(new.get("status").is_none() && new["spec"].get("selector").is_none());
    }

    #[test]
    fn failed_means_every_index_that_did_not_succeed_and_only_jobwright_may_run_that() {
        let failed = &Changes { failed_only: true, ..Changes::default() };
        let some = json!({"spec": {"managedBy": null}, "status": {"completedIndexes": "0,2", "failedIndexes": "1"}});
        let new = rerun(some, failed).unwrap();
        assert_eq!(new["metadata"]["annotations"][only_indexes()], "1,3-5");
        assert_eq!(
            (&new["spec"]["completions"], &new["spec"]["managedBy"]),
            (&json!(6), &json!(CONTROLLER))
        );
        for (patch, words) in [
            (json!({"status": {"completedIndexes": "0-5"}}), "every index"),
            (json!({"status": {"conditions": []}}), "has not finished"),
            (json!({"spec": {"completionMode": "NonIndexed"}}), "has no indexes"),
            (json!({"spec": {"managedBy": "kueue.x-k8s.io/multikueue"}}), "only Jobwright"),
            (
                json!({"spec": {"completions": 100_000}, "status": {"completedIndexes": (0..100_000).step_by(2).collect::<IndexSet>()}}),
                "has room for",
            ),
        ] {
            assert!(rerun(patch, failed).unwrap_err().contains(words), "{words}");
        }
    }

    #[test]
    fn a_success_policy_is_kept_only_if_it_has_not_been_met() {
        let failed = &Changes { failed_only: true, ..Changes::default() };
        for (count, is_kept) in [(2, false), (3, true)] {
            let job = json!({"spec": {"successPolicy": {"rules": [{"succeededCount": count}]}}, "status": {"completedIndexes": "0,2"}});
            assert_eq!(rerun(job, failed).unwrap()["spec"].get("successPolicy").is_some(), is_kept);
        }
    }

    #[test]
    fn a_container_with_only_a_request_gets_a_limit_too() {
        let main = json!({"name": "a", "resources": {"requests": {"memory": "512Mi"}}});
        let job = json!({"spec": {"template": {"spec": {"containers": [main]}}}});
        let new = rerun(job, &Changes { memory: Some(Memory(4 << 30)), ..Changes::default() });
        assert_eq!(
            new.unwrap()["spec"]["template"]["spec"]["containers"][0]["resources"],
            json!({"limits": {"memory": "4Gi"}, "requests": {"memory": "4Gi"}})
        );
    }

    #[test]
    fn memory_goes_to_the_container_that_was_killed_and_is_never_guessed() {
        let sized = json!({"limits": {"memory": "1Gi"}, "requests": {"memory": "512Mi"}});
        let containers =
            json!([{"name": "a", "resources": sized}, {"name": "b", "resources": sized}]);
        let mut job = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        let more = &Changes { memory: Some(Memory(4 << 30)), ..Changes::default() };
        assert_eq!(
            rerun(job.clone(), more).unwrap_err(),
            "choose the container that gets the memory (--container): a, b"
        );

        let failure =
            json!({"pod": "p", "container": "b", "reason": "OOMKilled", "finishedAt": at(0)});
        job["metadata"]["annotations"][state::ANNOTATION] =
            json!({"uid": "j", "failures": [failure]}).to_string().into();
        let new = &rerun(job, more).unwrap()["spec"]["template"]["spec"]["containers"];
        assert_eq!(new[0]["resources"], sized);
        assert_eq!(
            new[1]["resources"],
            json!({"limits": {"memory": "4Gi"}, "requests": {"memory": "2Gi"}})
        );
    }
}
