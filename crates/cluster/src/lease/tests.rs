use axum::Router;
use clap::{Args, Command, FromArgMatches};
use futures::FutureExt;
use http::{Method, StatusCode, Uri};

use super::*;
use crate::watch::tests::serve;

#[tokio::test]
async fn a_replica_that_starts_alone_is_woken_once_it_holds_its_lease() {
    let answer = async |method: Method, uri: Uri| match method {
        Method::GET if uri.to_string().contains("watch=true") => std::future::pending().await,
        Method::GET if uri.path().ends_with("/leases") => {
            (StatusCode::OK, r#"{"metadata": {"resourceVersion": "1"}, "items": []}"#)
        }
        Method::GET => (StatusCode::NOT_FOUND, "{}"),
        _ => (StatusCode::OK, r#"{"metadata": {"uid": "a", "resourceVersion": "2"}}"#),
    };
    let api = serve(Router::new().fallback(answer)).await;
    let defaults = ClusterSettings::augment_args(Command::new("test")).get_matches_from(["test"]);
    let settings = ClusterSettings::from_arg_matches(&defaults).unwrap();
    let mut membership =
        Membership::join_when_able(&api, "test", 1, &settings, Annotations::new(), &[]);
    assert_eq!(membership.changed().await.members().len(), 1);
    assert_eq!(membership.held().now_or_never(), None);

    membership.report(Caches::Filled);
    membership.held().await;
    assert!(membership.is_held());
    assert_eq!(membership.try_changed(), None);
}
