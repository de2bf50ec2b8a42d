//! What a kubectl user expects of every command.

use super::*;

#[tokio::test]
async fn namespace_context_selector_and_format_work_as_in_kubectl() {
    let lane = Lane::claimed().stopped().start().await;
    lane.create(
        job("a").label("lane", &lane.namespace).annotation("jobwright.dev/backoff-base", HOSTILE),
    )
    .await;
    lane.create(job("b")).await;
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(lane.plane().kubeconfig()).unwrap()).unwrap();
    let mut context = config["contexts"][0].clone();
    (context["name"], context["context"]["namespace"]) =
        ("mine".into(), lane.namespace.clone().into());
    config["contexts"].as_array_mut().unwrap().push(context);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    let explain = async |words: &str| {
        finish(bare(&format!("explain {words} --kubeconfig")).await.arg(file.path())).await
    };

    let selector = format!("-l lane={} -o json", lane.namespace);
    assert_eq!(explain("--context mine -ojson").await.names(), ["a", "b"]);
    assert_eq!(explain(&format!("-A {selector}")).await.names(), ["a"]);
    assert!(explain(&selector).await.expect(0, &["No Jobs found in default"]).names().is_empty());
    let json = explain("a --context mine -o json").await.json();
    let yaml: Value =
        serde_saphyr::from_str(&explain("a --context mine -o yaml").await.out).unwrap();
    assert_eq!((&yaml["job"], &yaml["notes"]), (&json["job"], &json["notes"]));
    explain("a --context mine").await.expect(0, &["backoff-base has the unreadable value"]);

    for (words, error) in [
        ("a", "Error from server (NotFound): jobs.batch \"a\" not found"),
        ("--context nowhere", "nowhere"),
        ("a -A", "use -n"),
        ("a -l x", "not both"),
        ("-l a=b=c", "expected key=value"),
        ("-o wide", "json, yaml"),
        ("pod/a", "job/NAME"),
    ] {
        assert_eq!(explain(words).await.expect(1, &[error]).out, "");
    }
}

#[tokio::test]
async fn a_cluster_that_is_out_of_reach_is_named() {
    finish(&mut bare("explain --kubeconfig missing").await)
        .await
        .expect(1, &["cannot read the kubeconfig"]);
    let lane = Lane::claimed().stopped().start().await;
    lane.proxy.on(Match::any(), Action::Hold);
    let mut command = plugin(&lane, "doctor --request-timeout 200ms").await;
    command.env("KUBECONFIG", lane.proxy.kubeconfig("plugin").unwrap());
    finish(&mut command)
        .await
        .expect(1, &["cannot reach the cluster at", "no answer within 200ms"]);
}

#[tokio::test]
async fn kubectl_finds_the_plugin_and_completes_its_commands_and_jobs() {
    let lane = Lane::claimed().stopped().start().await;
    lane.create(job("pi")).await;
    lane.create(job("tau")).await;
    let folder = tempfile::tempdir().unwrap();
    for name in ["kubectl-jobwright", "kubectl_complete-jobwright"] {
        std::os::unix::fs::symlink(binary().await, folder.path().join(name)).unwrap();
    }
    let kubectl = async |words: &str| {
        let mut kubectl = lane.plane().kubectl().unwrap();
        finish(kubectl.env("PATH", folder.path()).args(words.split(' '))).await
    };

    kubectl("jobwright --version").await.expect(0, &["kubectl-jobwright"]);
    kubectl("__complete jobwright ex").await.expect(0, &["explain\t"]);
    let jobs = kubectl(&format!("__complete jobwright watch -n {} p", lane.namespace)).await;
    assert_eq!(jobs.out, "pi\n:4\n");
    for shell in ["bash", "zsh", "fish"] {
        kubectl(&format!("jobwright completion {shell}")).await.expect(0, &["history", "outcome"]);
    }
}

#[tokio::test]
async fn the_script_for_bash_completes_a_commands_own_flags() {
    let session = r#"
        eval "$("$0" completion bash)"
        COMP_WORDS=(kubectl-jobwright history --outc) COMP_CWORD=2
        _kubectl__jobwright kubectl-jobwright --outc history
        echo "${COMPREPLY[@]}"
    "#;
    let ran = finish(Command::new("bash").args(["-c", session]).arg(binary().await)).await;
    assert_eq!(ran.out, "--outcome\n", "{}", ran.err);
}
