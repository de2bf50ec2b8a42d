use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::Resource;

/// A client to which every request gets the next of these replies, in pieces of `size` bytes.
fn answering(replies: Vec<Vec<u8>>, size: usize) -> Api {
    let replies = std::sync::Arc::new(parking_lot::Mutex::new(replies.into_iter()));
    let service = tower::service_fn(move |_: http::Request<Body>| {
        let reply = replies.lock().next().unwrap_or_default();
        let kind = if reply.starts_with(b"k8s") { "vnd.kubernetes.protobuf" } else { "json" };
        let pieces: Vec<_> =
            reply.chunks(size).map(Bytes::copy_from_slice).map(Ok::<_, Infallible>).collect();
        let body = axum::body::Body::from_stream(futures::stream::iter(pieces));
        std::future::ready(
            Response::builder().header(CONTENT_TYPE, format!("application/{kind}")).body(body),
        )
    });
    Api::with_client(kube::Client::new(service, "default"), "test", Duration::from_mins(1), None)
}

fn object(name: usize, bytes: usize) -> Value {
    let metadata = json!({"name": name.to_string(), "uid": "u", "resourceVersion": "1"});
    json!({"metadata": metadata, "spec": ["é\"]},".repeat(bytes / 7), 1.5, null]})
}

fn list(items: &[Value], next: &str) -> Value {
    json!({"kind": "List", "items": items, "metadata": {"resourceVersion": "7", "continue": next}})
}

/// The names in a list, with `?` for an object that cannot be decoded.
fn read(replies: Vec<Vec<u8>>, size: usize) -> Result<String, ApiError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let (objects, version) = runtime.block_on(async {
        answering(replies, size).collect::<MetadataOnly>(Call::list(&Resource::PODS, "")).await
    })?;
    assert_eq!(version, Version(7));
    Ok(objects
        .into_iter()
        .map(|it| it.map_or("?".into(), |it| it.metadata.name.to_string()))
        .collect())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_list_reads_the_same_however_it_is_spaced_and_cut_into_pieces(
        lengths in prop::collection::vec(0..200_000_usize, 0..6),
        size in 500..70_000_usize,
        is_spaced: bool,
    ) {
        let items: Vec<_> = lengths.iter().enumerate().map(|(name, bytes)| object(name, *bytes)).collect();
        let text = if is_spaced { format!("{:#}", list(&items, "")) } else { list(&items, "").to_string() };
        prop_assert_eq!(read(vec![text.into()], size).unwrap(), &"012345"[..items.len()]);
    }
}

#[test]
fn a_bad_object_spoils_no_other() {
    let items = [object(0, 0), json!({"metadata": {"labels": 5}}), json!(null), object(3, 0)];
    assert_eq!(read(vec![list(&items, "").to_string().into()], 9).unwrap(), "0??3");
}

fn field(key: u8, content: &[u8]) -> Vec<u8> {
    let mut bytes = vec![key << 3 | 2];
    prost::encode_length_delimiter(content.len(), &mut bytes).unwrap();
    [&bytes, content].concat()
}

/// A list of two objects, the first with this annotation.
fn in_protobuf(annotation: &[u8]) -> Vec<u8> {
    let item = |name, value| {
        let annotation = field(12, &[field(1, b"key"), field(2, value)].concat());
        field(2, &field(1, &[field(1, name), field(6, b"1"), annotation].concat()))
    };
    let list = [field(1, &field(2, b"7")), item(b"0", annotation), item(b"1", b"")].concat();
    [b"k8s\0".to_vec(), field(1, &field(2, b"PodList")), field(2, &list)].concat()
}

#[tokio::test]
async fn an_annotation_that_is_not_text_hides_no_object_from_a_scan() {
    let (api, mut names) = (answering(vec![in_protobuf(b"\xff")], 5), Vec::new());
    api.scan(Call::list(&Resource::PODS, ""), |it| names.push(it.name)).await.unwrap();
    assert_eq!(names, ["0", "1"]);
}

#[test]
fn a_reply_that_breaks_off_anywhere_is_an_error_and_not_a_shorter_list() {
    let json = list(&[object(0, 20), object(1, 20)], "").to_string().into_bytes();
    for whole in [json, in_protobuf(&[b'x'; 200])] {
        assert_eq!(read(vec![whole.clone()], 5).unwrap(), "01");
        for length in 0..whole.len() {
            assert!(read(vec![whole[..length].to_vec()], 5).is_err(), "{length}");
        }
    }
}

#[test]
fn what_is_not_a_list_is_an_error_and_not_an_empty_one() {
    let version = r#""metadata": {"resourceVersion": "7"}"#;
    assert_eq!(read(vec![format!(r#"{{{version}, "items": null}}"#).into()], 5).unwrap(), "");
    for text in ["<html>", "[]", "{}", r#"{"items": []}"#, &format!(r#"{{{version}, "items": 5}}"#)]
    {
        assert!(read(vec![text.into()], 5).unwrap_err().is_unclear(), "{text}");
    }
}

#[test]
fn a_later_page_that_breaks_off_is_read_again_and_shows_no_object_twice() {
    let first = list(&[object(0, 0)], "token").to_string().into_bytes();
    let second = list(&[object(1, 0), object(2, 0)], "").to_string().into_bytes();
    let broken = second[..second.len() / 2].to_vec();
    assert_eq!(read(vec![first, broken, second], 16).unwrap(), "012");
}
