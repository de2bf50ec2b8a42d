//! Reading a collection. Each object is decoded as its bytes arrive, so a list of any length needs
//! the memory of one object.

mod incoming;
mod json;
mod protobuf;
#[cfg(test)]
mod tests;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use http::{Response, header::CONTENT_TYPE};
use incoming::Incoming;
use jobwright_model::{
    ApiError, Decoded, Version,
    meta::{Metadata, MetadataOnly},
};
use kube::client::Body;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::sleep;

use super::{Api, Call, outline::Outline};
use crate::backoff::GROWING;

/// Objects per page, for a list that etcd may have to serve.
const PAGE: &str = "500";
/// The pauses before a page is asked for again.
const PAGE_PAUSES: ExponentialBuilder = GROWING.with_factor(4.0).with_max_times(4);

/// How fresh a list is, and so what it costs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Read {
    /// Consistent, in pages. It gets through on any server and over any link.
    Paged,
    /// Consistent, in one reply. With a recent etcd, the API server answers from its watch cache.
    Whole,
    /// Whatever the watch cache holds, which may be any age.
    Cached,
    /// Likewise, but no older than this.
    CachedSince(Version),
}

pub(crate) enum Next<T> {
    /// An object, and the bytes that it took.
    Object(Decoded<T>, usize),
    /// The same, if the call asked for protobuf and got it.
    Outline(Box<Outline>, usize),
    End(Version),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMeta {
    resource_version: Version,
    /// The token of the next page; empty on the last.
    #[serde(default)]
    r#continue: String,
}

enum Format {
    Json(json::Place),
    Protobuf(Option<usize>),
}

struct Page {
    bytes: Incoming,
    format: Format,
    metadata: Option<ListMeta>,
    objects_read: usize,
}

/// One list, under way.
pub(crate) struct Listing {
    api: Api,
    list: Call,
    read: Read,
    /// The token of the present page; empty for the first.
    token: String,
    page: Option<Page>,
    /// How many of that page's objects have been given out, by this try or an earlier one.
    objects_given: usize,
    pauses: ExponentialBackoff,
}

impl Listing {
    pub(crate) fn new(api: &Api, list: Call, read: Read) -> Self {
        let (token, pauses) = (String::new(), PAGE_PAUSES.build());
        Self { api: api.clone(), list, read, token, page: None, objects_given: 0, pauses }
    }

    pub(crate) async fn next<T: DeserializeOwned>(&mut self) -> Result<Next<T>, ApiError> {
        loop {
            let error = match self.step().await {
                Ok(Some(next)) => return Ok(next),
                Ok(None) => continue,
                Err(error) => error,
            };
            // A later page is asked for again. Starting over, a long list might never end.
            let passing = !self.token.is_empty() && (error.is_throttled() || error.is_unclear());
            let Some(pause) = self.pauses.next().filter(|_| passing) else { return Err(error) };
            self.page = None;
            sleep(pause.max(error.retry_after.unwrap_or_default())).await;
        }
    }

    async fn step<T: DeserializeOwned>(&mut self) -> Result<Option<Next<T>>, ApiError> {
        let page = match &mut self.page {
            Some(page) => page,
            None => self.page.insert(Box::pin(Page::open(&self.api, self.call())).await?),
        };
        if let Some(object) = page.next(&self.api, &self.list).await? {
            page.objects_read += 1;
            let is_new = page.objects_read > self.objects_given;
            self.objects_given += usize::from(is_new);
            return Ok(is_new.then_some(object));
        }
        page.bytes.finish().await?;
        let ListMeta { resource_version, r#continue } =
            page.metadata.take().ok_or_else(|| ApiError::no_answer("the list has no version"))?;
        (self.token, self.page, self.objects_given) = (r#continue, None, 0);
        self.pauses = PAGE_PAUSES.build();
        Ok(self.token.is_empty().then_some(Next::End(resource_version)))
    }

    /// The watch cache ignores the limit, which is for a server that has none.
    fn call(&self) -> Call {
        let (whole, paged) = (self.list.clone(), self.list.clone().query("limit", PAGE));
        match self.read {
            _ if !self.token.is_empty() => paged.query("continue", &self.token),
            Read::Paged => paged,
            Read::Whole => whole,
            Read::Cached => paged.query("resourceVersion", "0"),
            Read::CachedSince(version) => whole
                .query("resourceVersion", &version.to_string())
                .query("resourceVersionMatch", "NotOlderThan"),
        }
    }
}

impl Page {
    async fn open(api: &Api, call: Call) -> Result<Self, ApiError> {
        let accept = call.accept();
        let reply: Response<Body> = api.send_and(call, accept, async |reply| Ok(reply)).await?;
        let is_protobuf = (reply.headers().get(CONTENT_TYPE))
            .is_some_and(|it| it.as_bytes().starts_with(b"application/vnd.kubernetes.protobuf"));
        let format =
            if is_protobuf { Format::Protobuf(None) } else { Format::Json(json::Place::default()) };
        let bytes = Incoming::new(reply.into_body(), api.0.timeout);
        Ok(Self { bytes, format, metadata: None, objects_read: 0 })
    }

    async fn next<T: DeserializeOwned>(
        &mut self,
        api: &Api,
        list: &Call,
    ) -> Result<Option<Next<T>>, ApiError> {
        let Self { bytes, metadata, .. } = self;
        Ok(match &mut self.format {
            Format::Json(place) => {
                json::next(bytes, place, metadata, |text| api.decode(list, text))
                    .await?
                    .map(|(object, length)| Next::Object(object, length))
            }
            Format::Protobuf(left) => protobuf::next(bytes, left, metadata)
                .await?
                .map(|(outline, length)| Next::Outline(Box::new(outline), length)),
        })
    }
}

impl Api {
    /// Reads a whole collection consistently. Undecodable objects are logged, counted and skipped.
    pub async fn list<T: DeserializeOwned>(
        &self,
        call: Call,
    ) -> Result<(Vec<T>, Version), ApiError> {
        let (items, version) = self.collect(call).await?;
        Ok((items.into_iter().flatten().collect(), version))
    }

    /// Like [`Self::list`], but fails if an object is undecodable. What it lacks does not exist.
    pub async fn list_all<T: DeserializeOwned>(
        &self,
        call: Call,
    ) -> Result<(Vec<T>, Version), ApiError> {
        let (items, version) = self.collect(call).await?;
        let items = items.into_iter().collect::<Decoded<_>>().map_err(|object| {
            ApiError::no_answer(format!("cannot read {}: {object}", object.metadata.name))
        })?;
        Ok((items, version))
    }

    async fn collect<T: DeserializeOwned>(
        &self,
        call: Call,
    ) -> Result<(Vec<Decoded<T>>, Version), ApiError> {
        let read = if call.is_large { Read::Whole } else { Read::Paged };
        let (mut listing, mut all) = (Listing::new(self, call.clone(), read), Vec::new());
        loop {
            all.push(match listing.next().await? {
                Next::Object(object, _) => object,
                Next::Outline(outline, _) => self.decode_outline(&call, &outline),
                Next::End(version) => return Ok((all, version)),
            });
        }
    }

    /// Shows `visit` the metadata of each object in the watch cache, and counts them. It is the
    /// cheapest way to go over a collection. It may be out of date, so it proves nothing.
    pub async fn scan(&self, call: Call, mut visit: impl FnMut(Metadata)) -> Result<u32, ApiError> {
        let mut listing = Listing::new(self, call.metadata_only().in_protobuf(), Read::Cached);
        let mut count = 0_u32;
        loop {
            visit(match listing.next::<MetadataOnly>().await? {
                Next::Object(object, _) => {
                    object.map_or_else(|bad| *bad.metadata, |it| it.metadata)
                }
                Next::Outline(outline, _) => outline.metadata.into(),
                Next::End(_) => return Ok(count),
            });
            count = count.saturating_add(1);
        }
    }

    /// A version that is no older than any change of this collection so far.
    pub async fn present_version(&self, list: &Call) -> Result<Version, ApiError> {
        #[derive(Deserialize)]
        struct List {
            metadata: ListMeta,
        }
        let first = list.unfiltered().metadata_only().query("limit", "1");
        Ok(self.read::<List>(first).await?.metadata.resource_version)
    }
}
