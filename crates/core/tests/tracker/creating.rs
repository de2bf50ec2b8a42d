use std::time::Duration;

use jobwright_core::{Job, Reply, Request, naming};
use jobwright_model::{ApiError, Change};
use serde_json::json;

use crate::script::{Script, Sent, decode, timeout};

#[test]
fn an_unclear_create_is_looked_up_and_then_repeated_under_the_same_name() {
    let mut script = Script::new(&json!({}));
    let (id, Request::CreatePod(first)) = script.poll_one() else { panic!("expected a create") };
    script.reply(id, timeout());
    script.run_for(1000);
    assert_eq!(script.log[0], "get");
    assert_eq!(script.created, [first.name.as_str()]);
}

#[test]
fn a_null_in_a_templates_metadata_leaves_the_pods_spec_whole() {
    let mut script = Script::new(&json!({}));
    script.job["spec"]["template"]["metadata"] =
        json!({ "labels": { "job": "job" }, "annotations": null, "finalizers": null });
    script.edit_job(&json!({}));
    let (_, Request::CreatePod(new)) = script.poll_one() else { panic!("expected a create") };
    assert_eq!(json!(new.body())["spec"], json!({ "containers": [{ "name": "main" }] }));
}

#[test]
fn a_name_that_somebody_else_has_is_spent() {
    let mut script = Script::new(&json!({}));
    let taken = naming::pod_name(&script.stored().id, None, 0);
    script.edit_pod(
        &taken,
        &json!({ "metadata": { "namespace": "ns", "name": taken, "uid": "other" } }),
    );
    script.run_for(1000);
    assert_eq!(script.created, [naming::pod_name(&script.stored().id, None, 1).as_str()]);
}

#[test]
fn a_refusal_costs_one_request_and_is_paced() {
    let mut script = Script::new(&json!({ "parallelism": 100, "completions": 100 }));
    let mut refused = 0;
    for _ in 0..600 {
        for (id, request) in script.poll() {
            let is_create = matches!(request, Request::CreatePod(_));
            refused += usize::from(is_create);
            let reply = if is_create {
                Reply::Failed(ApiError::answer(403, "quota"))
            } else {
                script.apply(&request)
            };
            script.reply(id, reply);
        }
        script.now += Duration::from_millis(100);
    }
    assert_eq!((refused, script.events("FailedCreate")), (11, 11));
    script.run_for(10_000);
    assert_eq!(script.created.len(), 100);
}

#[test]
fn a_create_that_lands_after_its_first_copy_was_counted_is_deleted_uncounted() {
    let mut script = Script::new(&json!({ "completions": 2 }));
    let (id, create) = script.poll_one();
    let reply = script.apply(&create);
    script.reply(id, reply);
    script.end(0, 0);
    script.run_for(1000);
    script.remove_pod(&script.created[0].clone());
    script.apply(&create);
    script.run_for(1000);
    assert_eq!(script.pods.keys().collect::<Vec<_>>(), [&script.created[1]]);
    let status = script.stored().status;
    assert_eq!((status.succeeded, status.failed, status.active), (1, 0, 1));
}

#[test]
fn a_job_that_has_used_every_name_starts_over() {
    let mut script = Script::new(&json!({ "suspend": true }));
    let state = json!({ "uid": "job-uid", "writer": "other", "spent": format!("0-{}", naming::ATTEMPTS - 1) });
    let annotations = json!({ "state.jobwright.dev/v1": state.to_string() });
    script.edit_job(
        &json!({ "metadata": { "annotations": annotations }, "spec": { "suspend": false } }),
    );
    script.run_for(1000);
    assert_eq!(script.created.len(), 1);
}

#[test]
fn fields_that_this_release_does_not_know_reach_the_pod() {
    let mut script = Script::new(&json!({ "template": { "spec": { "fromTheFuture": [1] } } }));
    script.answer_all();
    assert_eq!(script.pods[&script.created[0]]["spec"]["fromTheFuture"], json!([1]));
}

#[test]
fn a_list_that_the_api_server_serves_as_null_is_empty() {
    let policies =
        json!({ "podFailurePolicy": { "rules": null }, "successPolicy": { "rules": null } });
    let job: Job = decode(
        &json!({ "metadata": { "name": "a", "uid": "a", "resourceVersion": "1" }, "spec": policies }),
    );
    assert!(job.spec.waits_for_termination());
}

#[test]
fn a_race_that_a_quota_lost_costs_no_name_no_read_and_no_status_write() {
    let mut script = Script::new(&json!({}));
    let (id, Request::CreatePod(first)) = script.poll_one() else { panic!("expected a create") };
    let race = ApiError { causes: vec!["Conflict".into()], ..ApiError::answer(409, "quota") };
    script.reply(id, Reply::Failed(race));
    script.run_for(1000);
    assert_eq!(script.created, [first.name.as_str()]);
    assert!(!script.log.contains(&"get") && script.stored().state().unwrap().spent.is_empty());
}

#[test]
fn a_large_template_is_not_kept_but_read_once_for_each_round_of_pods() {
    let containers = json!([{ "name": "main", "image": "a:1", "args": ["x".repeat(100_000)] }]);
    let spec = json!({ "completions": 4, "parallelism": 3, "template": { "spec": { "containers": containers } } });
    let mut script = Script::new(&spec);
    let reads = |script: &Script| script.log.iter().filter(|word| **word == "get").count();
    script.run_for(1000);
    assert_eq!((script.created.len(), reads(&script)), (3, 1));
    script.end(0, 0);
    script.run_for(1000);
    assert_eq!((script.created.len(), reads(&script)), (4, 2));
    assert!(script.pods.values().all(|pod| pod["spec"]["containers"] == containers));
}

#[test]
fn a_busy_tracker_puts_off_a_first_status_but_not_its_start_time_or_a_deadline() {
    for (deadline, written_at_once) in [(None, false), (Some(600), true)] {
        let wide =
            json!({ "completions": 25, "parallelism": 25, "activeDeadlineSeconds": deadline });
        let mut script = Script::new(&wide);
        let other = json!({
            "metadata": { "namespace": "ns", "name": "other", "uid": "other", "resourceVersion": "1" },
            "spec": { "managedBy": "jobwright.dev/controller", "completionMode": "Unknown" },
        });
        let began = script.now;
        script.tracker.on_job(Change::Applied(decode(&other)), began);
        script.run_for(1400);
        assert_eq!(script.stored().status.active == 25, written_at_once);
        script.run_for(100);
        let status = script.stored().status;
        assert_eq!((status.active, status.start_time), (25, Some(began)));
    }
}

#[test]
fn a_restart_before_the_first_status_moves_only_a_start_time_that_a_deadline_counts_from() {
    for (deadline, late_by) in [(None, 0), (Some(600), 60)] {
        let mut script = Script::new(&json!({ "activeDeadlineSeconds": deadline }));
        let began = script.now;
        let (_, create @ Request::CreatePod(_)) = script.poll_one() else { panic!("no create") };
        script.apply(&create);
        script.now += Duration::from_mins(1);
        script.restart();
        script.run_for(1000);
        assert_eq!(script.stored().status.start_time, Some(began + Duration::from_secs(late_by)));
    }
}

#[test]
fn only_a_burst_in_its_own_namespace_puts_off_a_jobs_first_status_for_longer() {
    for (namespace, wait) in [("ns", 5000), ("other", 1500)] {
        let mut script = Script::new(&json!({ "completions": 25, "parallelism": 25 }));
        let mut job = script.job.clone();
        job["spec"]["completionMode"] = json!("Unknown");
        for name in (0..50).map(|number| number.to_string()) {
            job["metadata"] = json!({ "namespace": namespace, "name": name, "uid": name, "resourceVersion": "1" });
            script.tracker.on_job(Change::Applied(decode(&job)), script.now);
        }
        script.run_for(wait - 100);
        assert_eq!((script.created.len(), script.stored().status.active), (25, 0));
        script.run_for(100);
        assert_eq!(script.stored().status.active, 25);
    }
}

/// Adds a Job with a template of 1 MiB to each of these Namespaces.
fn with_large_templates(namespaces: impl IntoIterator<Item = impl AsRef<str>>) -> Script {
    let mut script = Script::new(&json!({ "suspend": true }));
    script.answer_all();
    let mut job = script.job.clone();
    job["status"] = json!({});
    job["spec"]["suspend"] = json!(false);
    job["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["x".repeat(1 << 20)]);
    for (number, namespace) in namespaces.into_iter().enumerate() {
        let (namespace, name) = (namespace.as_ref(), number.to_string());
        job["metadata"] =
            json!({ "namespace": namespace, "name": name, "uid": name, "resourceVersion": "99" });
        script.tracker.on_job(Change::Applied(decode(&job)), script.now);
    }
    script
}

fn reads(sent: Vec<Sent>) -> Vec<Sent> {
    sent.into_iter().filter(|(_, request)| matches!(request, Request::GetJob(_))).collect()
}

#[test]
fn large_templates_have_a_limit_in_all_and_half_of_it_is_kept_for_a_namespaces_first() {
    for (namespaces, each, expected) in [(70, 1, 64), (6, 7, 32)] {
        let names = (0..namespaces * each).map(|number| (number % namespaces).to_string());
        assert_eq!(reads(with_large_templates(names).poll()).len(), expected);
    }
}

#[test]
fn only_so_many_large_templates_of_one_namespace_are_read_at_a_time() {
    let mut script = with_large_templates(["ns"; 12].into_iter().chain(["other"]));
    let first = reads(script.poll());
    let in_other = first.iter().filter(|(_, request)| request.namespace() == "other").count();
    assert_eq!((first.len(), in_other), (9, 1));

    script.reply(first[0].0, Reply::Failed(ApiError::answer(404, "it is gone")));
    script.poll();
    script.now += Duration::from_millis(100);
    assert_eq!(reads(script.poll()).len(), 1);
}
