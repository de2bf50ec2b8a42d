//! The items of a list in protobuf, one at a time.

use jobwright_model::ApiError;
use prost::{DecodeError, Message, encoding::decode_varint};

use super::{
    ListMeta,
    incoming::{Incoming, Parsed},
};
use crate::api::{outline::Outline, reply::PROTOBUF_MAGIC};

/// Every field on the way to an item has a length, and these are their keys.
const FIRST: u64 = 1 << 3 | 2;
const SECOND: u64 = 2 << 3 | 2;
/// The most bytes that a key and a length take.
const LONGEST_HEAD: usize = 20;

#[derive(Message)]
struct Position {
    #[prost(string, tag = "2")]
    resource_version: String,
    #[prost(string, tag = "3")]
    r#continue: String,
}

/// The next item and its length. `left` is how much of the list is unread, once that is known.
pub(super) async fn next(
    bytes: &mut Incoming,
    left: &mut Option<usize>,
    metadata: &mut Option<ListMeta>,
) -> Result<Option<(Outline, usize)>, ApiError> {
    let left = match left {
        Some(left) => left,
        None => left.insert(open_envelope(bytes).await?),
    };
    while *left > 0 {
        let ((key, length), head) = bytes.take(head).await?;
        *left = left.checked_sub(length.saturating_add(head)).ok_or_else(garbled)?;
        match key {
            FIRST => {
                let (Position { resource_version, r#continue }, _) =
                    message(bytes, length, |it| Position::decode(it)).await?;
                let resource_version = resource_version.parse().map_err(|_| garbled())?;
                *metadata = Some(ListMeta { resource_version, r#continue });
            }
            SECOND => return message(bytes, length, Outline::read).await.map(Some),
            _ => return Err(garbled()),
        }
    }
    Ok(None)
}

/// Passes the magic bytes and the kind, and gives the length of the list.
async fn open_envelope(bytes: &mut Incoming) -> Result<usize, ApiError> {
    let magic = PROTOBUF_MAGIC.len();
    let start = bytes.take(|rest| Ok(rest.get(..magic).map(|it| (it == PROTOBUF_MAGIC, magic))));
    if !start.await?.0 {
        return Err(garbled());
    }
    loop {
        match bytes.take(head).await?.0 {
            (FIRST, length) => message(bytes, length, |_| Ok(())).await?,
            (SECOND, length) => return Ok(length),
            _ => return Err(garbled()),
        };
    }
}

/// A field's key and length.
fn head(bytes: &[u8]) -> Parsed<(u64, usize)> {
    let mut rest = bytes;
    match (decode_varint(&mut rest), decode_varint(&mut rest)) {
        (Ok(key), Ok(length)) => {
            let length = length.try_into().map_err(|_| garbled())?;
            Ok(Some(((key, length), bytes.len() - rest.len())))
        }
        _ if bytes.len() < LONGEST_HEAD => Ok(None),
        _ => Err(garbled()),
    }
}

async fn message<T>(
    bytes: &mut Incoming,
    length: usize,
    decode: fn(&[u8]) -> Result<T, DecodeError>,
) -> Result<(T, usize), ApiError> {
    let decode = |whole: &[u8]| Ok((decode(whole).map_err(|_| garbled())?, length));
    bytes.take(|rest| rest.get(..length).map(decode).transpose()).await
}

fn garbled() -> ApiError {
    ApiError::no_answer("cannot read the answer: it is not a list in protobuf")
}
