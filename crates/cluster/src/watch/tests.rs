use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use axum::Router;
use http::{Method, Uri};
use jobwright_model::Version;
use serde_json::json;
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};

use super::*;

/// An API server whose watch cache is stuck: it takes writes, and ends each watch without a word.
async fn stuck_server() -> Api {
    let answer = async |method: Method, uri: Uri| match method {
        Method::GET if uri.query().is_some_and(|query| query.contains("watch=true")) => {
            sleep(Duration::from_secs(5)).await;
            ""
        }
        Method::GET => r#"{"metadata": {"resourceVersion": "1"}, "items": []}"#,
        _ => r#"{"metadata": {"uid": "a", "resourceVersion": "2"}}"#,
    };
    serve(Router::new().fallback(answer)).await
}

pub(crate) async fn serve(routes: Router) -> Api {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    let client = kube::Config::new(url.parse().unwrap()).try_into().unwrap();
    Api::with_client(client, "test", Duration::from_mins(1), None)
}

#[tokio::test]
async fn the_changes_that_wait_are_bounded_in_bytes() {
    static DECODED: AtomicUsize = AtomicUsize::new(0);
    #[derive(serde::Deserialize)]
    #[serde(from = "MetadataOnly")]
    struct Counted;
    impl From<MetadataOnly> for Counted {
        fn from(_: MetadataOnly) -> Self {
            DECODED.fetch_add(1, Relaxed);
            Self
        }
    }
    impl Versioned for Counted {
        fn version(&self) -> Version {
            Version(1)
        }
    }
    let large = json!({"metadata": {"name": "a", "uid": "a", "resourceVersion": "1"}, "spec": "x".repeat(1 << 20)});
    let list = json!({"metadata": {"resourceVersion": "1"}, "items": vec![large; 12]}).to_string();
    let api = serve(Router::new().fallback(async || list)).await;
    let mut watch = Watch::<Counted>::start(&api, Call::list(&Resource::PODS, ""));
    assert!(matches!(watch.next().await, Change::ListBegan));
    for taken in 0..12 {
        while DECODED.load(Relaxed) < (taken + 4).min(12) {
            sleep(Duration::from_millis(5)).await;
        }
        assert!(DECODED.load(Relaxed) <= taken + 4);
        assert!(matches!(watch.next().await, Change::Listed(_)));
    }
}

#[tokio::test]
async fn a_watch_that_does_not_show_our_own_write_is_replaced_by_a_list() {
    let api = stuck_server().await;
    api.health().need(&[Resource::PODS]);
    let mut pods = Watch::<MetadataOnly>::start(&api, Call::list(&Resource::PODS, ""));
    assert_eq!(pods.next().await, Change::ListBegan);
    assert_eq!(pods.next().await, Change::ListEnded(Version(1)));

    api.write(Call::create(&Resource::PODS, "team", &())).await.unwrap();
    assert_eq!(timeout(Duration::from_secs(90), pods.next()).await, Ok(Change::ListBegan));
}
