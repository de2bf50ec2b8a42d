//! The seeds that every change must pass.

use jobwright_sim::{Bug, Options, Rule, Tally, run, run_all, run_with};

/// Fails at the first seed that breaks a rule.
fn pass(seeds: impl IntoIterator<Item = u64>) -> Tally {
    let mut tally = Tally::default();
    for seed in seeds {
        let report = run(seed, Options::default());
        if let Some(violation) = report.violation {
            panic!("{violation}\nto see how: cargo sim --replay {seed}");
        }
        tally.absorb(&report.tally);
    }
    tally
}

#[test]
fn the_invariants_hold_through_every_kind_of_fault() {
    let tally = pass(0..600);
    for (group, what) in [
        ("fault", "crash straight after a write"),
        ("fault", "watch stalls"),
        ("fault", "watch expires"),
        ("fault", "timeout, applied"),
        ("fault", "timeout, not applied"),
        ("fault", "message lost, late or repeated"),
        ("fault", "clock steps"),
        ("fault", "replicas overlap"),
        ("fault", "thaw after the Lease lapsed"),
        ("fault", "NATS loses its disk"),
        ("fault", "false 404"),
        ("fault", "object unreadable"),
        ("fault", "resync"),
        ("ledger", "record went to the outbox"),
        ("job", "deleted by its TTL"),
        ("pod", "deleted as it ended"),
        ("pod", "sent after a backoff"),
        ("status", "write met a conflict"),
        ("watch", "list out of date"),
        ("watch", "Namespace watched whole"),
    ] {
        assert!(tally.get(group, what) >= 100, "too little of {what}:\n{tally}");
    }
    for (group, what) in [
        ("fault", "etcd restored"),
        ("fault", "replica never syncs"),
        ("fault", "429 in one namespace"),
        ("fault", "NATS stays away"),
        ("fault", "pod is Pending again"),
        ("pod", "adopted again"),
        ("pod", "retried without a scheduler"),
        ("pod", "deleted by force"),
        ("pod", "sent again the same"),
        ("watch", "pod only looks deleted"),
        ("watch", "Namespace filtered again"),
        ("watch", "all pods watched"),
        ("decision", "MemoryRaised"),
        ("decision", "NodesAvoided"),
        ("decision", "DisruptionIgnored"),
        ("decision", "BackoffRaised"),
        ("decision", "IndexesSkipped"),
    ] {
        assert!(tally.get(group, what) >= 20, "too little of {what}:\n{tally}");
    }
}

#[test]
fn a_seed_replays_exactly_and_tracing_changes_nothing() {
    for seed in 0..10 {
        let traced = Options { trace: true, ..Options::default() };
        let report = run(seed, traced);
        assert_eq!(report, run(seed, traced));
        assert_eq!(report.tally, run(seed, Options::default()).tally);
    }
}

#[test]
fn status_writes_without_their_version_are_caught() {
    let options = Options { unconditional_status_writes: true, ..Options::default() };
    let mut violations = run_all(0..600, options).filter_map(|report| report.violation);
    assert!(violations.any(|violation| violation.rule == Rule::CountedOnce));
}

#[test]
fn each_planted_bug_is_caught() {
    let mut missed = Vec::new();
    for (bug, rule) in [
        (Bug::CacheGoesBack, Rule::CacheMovesForward),
        (Bug::ReleasesFirst, Rule::CountedOnce),
        (Bug::CountsWhenSent, Rule::TrueMetrics),
        (Bug::BelievesNotFound, Rule::CountedOnce),
        (Bug::SkipsUndecodable, Rule::CountedOnce),
        (Bug::ForgetsThatPodRan, Rule::NoEarlyDeletion),
        (Bug::NoRetryFallback, Rule::Converges),
        (Bug::OneWindowForAll, Rule::NoStall),
        (Bug::UnsyncedTakesShare, Rule::Converges),
        (Bug::IgnoresRestore, Rule::Converges),
        (Bug::NeverSweeps, Rule::NoFinalizerLeft),
    ] {
        let mut violations =
            (0..600).filter_map(|seed| Some((seed, run_with(bug, seed).violation?)));
        match violations.find(|(_, violation)| violation.rule == rule) {
            Some((seed, violation)) => println!("{bug:?}: caught in seed {seed} by {violation}"),
            None => missed.push(bug),
        }
    }
    assert_eq!(missed, []);
}

#[test]
fn a_pod_may_leave_its_selector_while_it_is_counted_or_succeed_after_its_eviction() {
    assert!(pass([48_738, 98_968, 31_148]).get("pod", "counted") > 0);
}
