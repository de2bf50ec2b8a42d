//! What the next pod is given after a failure, and what happens when that is refused.

use std::{cell::RefCell, collections::BTreeSet};

use jobwright_core::{Request, lessons, state};
use jobwright_model::{ApiError, Memory};
use serde_json::{Value, json};

use crate::script::Script;

const GROWING: [(&str, &str); 2] = [("oom-memory-factor", "2"), ("oom-memory-max", "5Gi")];

fn with(policies: &[(&str, &str)], spec: &Value) -> Script {
    let mut script = Script::new(spec).with_retry_fallback(1);
    let all = [("backoff-base", "1ms")].iter().chain(policies);
    let annotations: Value =
        all.map(|(key, value)| (format!("jobwright.dev/{key}"), *value)).collect();
    script.edit_job(&json!({"metadata": {"annotations": annotations}}));
    script
}

fn sized(request: &str, limit: &str) -> Value {
    json!({"requests": {"memory": request}, "limits": {"memory": limit}})
}

fn one_container(resources: &Value) -> Value {
    json!({"template": {"spec": {"containers": [{"name": "main", "resources": resources}]}}})
}

fn pod(script: &Script, nth: usize) -> &Value {
    &script.pods[&script.created[nth]]
}

fn last(script: &Script) -> &Value {
    &pod(script, script.created.len() - 1)["spec"]
}

fn limit(spec: &Value) -> &str {
    spec["containers"][0]["resources"]["limits"]["memory"].as_str().unwrap()
}

/// Fails the pod that was created `nth` on a node, with an OOM kill of its container `main`.
fn kill(script: &mut Script, nth: usize, node: &str) {
    let end =
        json!({"exitCode": 137, "reason": "OOMKilled", "finishedAt": format!("{:.0}", script.now)});
    let status = json!({"phase": "Failed", "containerStatuses": [{"name": "main", "state": {"terminated": end}}]});
    script.edit_pod(
        &script.created[nth].clone(),
        &json!({"spec": {"nodeName": node}, "status": status}),
    );
}

fn above(most: &str) -> impl Fn(&Request) -> bool {
    move |request| match request {
        Request::CreatePod(new) => {
            limit(&json!(new.body())["spec"]).parse::<Memory>().unwrap() > most.parse().unwrap()
        }
        _ => false,
    }
}

#[test]
fn memory_grows_to_the_cap_through_restarts_and_pods_that_are_gone() {
    for more in [
        json!({}),
        json!({"completionMode": "Indexed"}),
        json!({"completionMode": "Indexed", "backoffLimitPerIndex": 9}),
    ] {
        let mut script = with(&GROWING, &one_container(&sized("512Mi", "1Gi")));
        script.edit_job(&json!({"spec": more}));
        script.answer_all();
        for (nth, expected) in [
            sized("1Gi", "2Gi"),
            sized("2Gi", "4Gi"),
            sized("2560Mi", "5Gi"),
            sized("2560Mi", "5Gi"),
        ]
        .iter()
        .enumerate()
        {
            kill(&mut script, nth, "n");
            script.answer_all();
            script.restart();
            script = script.with_retry_fallback(1);
            script.run_for(5000);
            assert_eq!(&last(&script)["containers"][0]["resources"], expected, "{more}");
            script.remove_pod(&script.created[nth].clone());
        }
        assert_eq!((script.events("MemoryRaised"), script.events("MemoryNotRaised")), (4, 1));
        script.end(4, 0);
        script.run_for(5000);
        assert_eq!((script.finished().is_some(), script.events("MemorySufficed")), (true, 1));
        assert_eq!(script.stored().state_text, None);
    }
}

#[test]
fn pods_that_die_side_by_side_raise_it_once() {
    let mut script = with(&GROWING, &one_container(&sized("1Gi", "1Gi")));
    script.edit_job(&json!({"spec": {"parallelism": 3, "completions": 3}}));
    script.answer_all();
    for nth in 0..3 {
        kill(&mut script, nth, "n");
        script.run_for(5000);
    }
    assert!((3..6).all(|nth| limit(&pod(&script, nth)["spec"]) == "2Gi"));
}

#[test]
fn a_container_without_a_limit_gets_none() {
    let pod_level = json!({"template": {"spec": {"resources": sized("1Gi", "1Gi")}}});
    for (spec, container, of_pod, warnings) in [
        (
            one_container(&json!({"requests": {"memory": "1Gi"}})),
            json!({"requests": {"memory": "2Gi"}}),
            Value::Null,
            0,
        ),
        (json!({}), Value::Null, Value::Null, 1),
        (pod_level, Value::Null, sized("2Gi", "2Gi"), 0),
    ] {
        let mut script = with(&GROWING, &spec);
        script.answer_all();
        kill(&mut script, 0, "n");
        script.run_for(5000);
        assert_eq!(
            (&last(&script)["containers"][0]["resources"], &last(&script)["resources"]),
            (&container, &of_pod)
        );
        assert_eq!((script.created.len(), script.events("MemoryNotRaised")), (2, warnings));
    }
}

#[test]
fn it_is_off_with_a_warning_where_it_cannot_work() {
    for (policies, patch) in [
        (&GROWING[..1], json!({})),
        (&GROWING, json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "q"}}})),
        (
            &GROWING,
            json!({"spec": {"template": {"metadata": {"annotations": {"kueue.x-k8s.io/workload": "w"}}}}}),
        ),
        (&GROWING, json!({"spec": {"template": {"spec": {"restartPolicy": "OnFailure"}}}})),
        (
            &GROWING,
            json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "restartPolicy": "Always", "resources": sized("1Gi", "1Gi")}]}}}}),
        ),
    ] {
        let mut script = with(policies, &one_container(&sized("1Gi", "1Gi")));
        script.edit_job(&patch);
        script.answer_all();
        kill(&mut script, 0, "n");
        script.run_for(5000);
        assert_eq!(
            (script.created.len(), limit(last(&script)), script.events("MemoryNotRaised")),
            (2, "1Gi", 1),
            "{patch}"
        );
    }
}

#[test]
fn a_larger_pod_that_is_refused_gives_way_to_one_that_is_not() {
    let quota = |limited| {
        format!(
            "exceeded quota: q, requested: limits.memory=2Gi, used: limits.memory=1Gi, limited: limits.memory={limited}"
        )
    };
    for (answer, most, at_once, in_the_end) in [
        (
            "maximum memory usage per Container is 1536Mi, but limit is 2Gi".to_owned(),
            "1536Mi",
            true,
            Some("1536Mi"),
        ),
        (quota("1Gi"), "1Gi", true, Some("1Gi")),
        (quota("2560Mi"), "1Gi", false, Some("1Gi")),
        (
            "admission webhook \"a\" denied the request: too large".to_owned(),
            "1Gi",
            false,
            Some("1Gi"),
        ),
        (
            "exceeded quota: q, requested: pods=1, used: pods=1, limited: pods=1".to_owned(),
            "1Gi",
            false,
            None,
        ),
    ] {
        for more in [json!({}), json!({"completionMode": "Indexed", "backoffLimitPerIndex": 9})] {
            let mut script = with(&GROWING, &one_container(&sized("1Gi", "1Gi")));
            script.edit_job(&json!({"spec": more}));
            script.answer_all();
            kill(&mut script, 0, "n");
            let error = ApiError::answer(403, format!("pods \"memory-a\" is forbidden: {answer}"));
            script.run_refusing(20_000, &error, above(most));
            assert_eq!(script.created.len() == 2, at_once, "{answer}");
            script.run_refusing(800_000, &error, above(most));
            assert_eq!(
                (script.created.len() == 2).then(|| limit(last(&script))),
                in_the_end,
                "{answer}"
            );
            assert_eq!(script.events("RemedyRefused") > 0, in_the_end.is_some());
        }
    }
}

/// A name cannot be stored as spent there, so a second one would let two replicas make a pod each.
#[test]
fn an_index_that_holds_its_failed_pod_keeps_the_name_of_a_refused_one() {
    let mut script = with(&GROWING, &one_container(&sized("1Gi", "1Gi")));
    script.edit_job(&json!({"spec": {"completionMode": "Indexed", "backoffLimitPerIndex": 9}}));
    script.answer_all();
    kill(&mut script, 0, "n");
    let error =
        ApiError::answer(403, "maximum memory usage per Container is 1536Mi, but limit is 2Gi");
    let names = RefCell::new(BTreeSet::new());
    let refusals = script.run_refusing(20_000, &error, |request| {
        if let Request::CreatePod(new) = request {
            names.borrow_mut().insert(new.name.to_string());
        }
        above("1536Mi")(request)
    });
    assert_eq!((refusals, limit(last(&script))), (1, "1536Mi"));
    assert_eq!(Vec::from_iter(names.take()), script.created[1..]);
}

#[test]
fn a_preference_joins_the_users_own_and_is_dropped_if_it_is_refused() {
    const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
    let own = json!({"nodeAffinity": {PREFERRED: [{"weight": 1}], "required": "kept"}, "podAffinity": {}});
    let mut script =
        with(&[("avoid-failed-nodes", "true")], &json!({"template": {"spec": {"affinity": own}}}));
    script.answer_all();
    for (nth, node) in ["a", "b"].into_iter().enumerate() {
        kill(&mut script, nth, node);
        script.run_for(5000);
    }
    let term = |nodes: &[&str]| {
        let fields = nodes
            .iter()
            .map(|it| json!({"key": "metadata.name", "operator": "NotIn", "values": [it]}));
        json!({"weight": 100, "preference": {"matchFields": fields.collect::<Value>()}})
    };
    let mut expected = own.clone();
    expected["nodeAffinity"][PREFERRED] = json!([{"weight": 1}, term(&["a", "b"]), term(&["b"])]);
    assert_eq!(
        (&pod(&script, 0)["spec"]["affinity"], &last(&script)["affinity"]),
        (&own, &expected)
    );

    kill(&mut script, 2, "c");
    let avoids = |request: &Request| matches!(request, Request::CreatePod(new) if json!(new.body())["spec"]["affinity"] != own);
    script.run_refusing(5000, &ApiError::answer(400, "this node affinity is not allowed"), avoids);
    assert_eq!((script.created.len(), &last(&script)["affinity"]), (4, &own));

    script.run_for(700_000);
    kill(&mut script, 3, "d");
    script.run_for(5000);
    assert_ne!(last(&script)["affinity"], own);
}

fn busy_quota() -> ApiError {
    ApiError::answer(
        403,
        "pods \"a\" is forbidden: exceeded quota: q, requested: limits.memory=2Gi, used: limits.memory=1Gi, limited: limits.memory=2Gi",
    )
}

#[test]
fn a_quota_that_the_jobs_own_pods_fill_is_waited_for_but_not_for_ever() {
    for (milliseconds, expected) in [(1_200_000, "2Gi"), (7_200_000, "1Gi")] {
        let mut script = with(&GROWING, &one_container(&sized("1Gi", "1Gi")));
        script.edit_job(&json!({"spec": {"parallelism": 2, "completions": 2}}));
        script.answer_all();
        kill(&mut script, 0, "n");
        script.run_refusing(milliseconds, &busy_quota(), above("1Gi"));
        script.run_for(100_000);
        assert_eq!((script.created.len(), limit(last(&script))), (3, expected));
    }
}

#[test]
fn an_index_forgets_an_old_refusal_and_keeps_its_size_through_a_suspension() {
    let mut script = with(&GROWING, &one_container(&sized("1Gi", "1Gi")));
    script.edit_job(&json!({"spec": {"completionMode": "Indexed", "backoffLimitPerIndex": 9}}));
    script.answer_all();
    kill(&mut script, 0, "n");
    script.run_refusing(1_800_000, &busy_quota(), above("1Gi"));
    assert_eq!(limit(last(&script)), "1Gi");
    kill(&mut script, 1, "n");
    script.run_for(5000);
    assert_eq!(limit(last(&script)), "2Gi");

    for suspend in [true, false] {
        script.edit_job(&json!({"spec": {"suspend": suspend}}));
        script.run_for(5000);
    }
    assert_eq!((script.created.len(), limit(last(&script))), (4, "2Gi"));
}

#[test]
fn indexes_that_did_not_run_never_meet_a_success_policy_by_themselves() {
    let rules = json!({"rules": [{"succeededCount": 1}]});
    let spec = json!({"completionMode": "Indexed", "completions": 5, "successPolicy": rules});
    let mut script = with(&[("only-indexes", "3")], &spec);
    script.run_for(5000);
    assert_eq!((script.finished(), script.events("IndexesRefused")), (None, 1));
}

#[test]
fn a_write_by_a_tracker_that_knows_no_lessons_leaves_them_in_force() {
    let mut script = with(&GROWING, &one_container(&sized("1Gi", "1Gi")));
    script.answer_all();
    kill(&mut script, 0, "n");
    script.answer_all();
    assert!(script.job["metadata"]["annotations"][lessons::ANNOTATION].is_string());
    let theirs = state::State { writer: "older".into(), ..script.stored().state().unwrap() };
    script.edit_job(
        &json!({"metadata": {"annotations": {state::ANNOTATION: theirs.encode(usize::MAX)}}}),
    );
    script.run_for(5000);
    assert_eq!(limit(last(&script)), "2Gi");
}

#[test]
fn a_list_that_is_added_later_skips_only_the_indexes_that_have_not_begun() {
    let mut script = with(&[], &json!({"completionMode": "Indexed", "completions": 100_000}));
    script.answer_all();
    script.edit_job(&json!({"metadata": {"annotations": {"jobwright.dev/only-indexes": "7"}}}));
    for nth in 0..2 {
        script.run_for(5000);
        script.end(nth, 0);
    }
    script.run_for(5000);
    assert_eq!((script.created.len(), script.stored().status.succeeded), (2, 100_000));
    assert!(script.created[1].starts_with("job-7-") && script.finished().is_some());
}
