//! The items of a list in JSON, one at a time. `serde_json` reads each value, but cannot pause between
//! two of them to wait for bytes.

use jobwright_model::{ApiError, Decoded};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Deserializer, value::RawValue};
use smol_str::SmolStr;

use super::{
    ListMeta,
    incoming::{Incoming, Parsed},
};
use crate::api::unreadable;

/// Where the reader stands in the reply.
#[derive(Default)]
pub(super) enum Place {
    #[default]
    Start,
    Fields,
    Items,
}

/// The next item and its length. A custom kind's list has its `metadata` last.
pub(super) async fn next<T: DeserializeOwned>(
    bytes: &mut Incoming,
    place: &mut Place,
    metadata: &mut Option<ListMeta>,
    salvage: impl Fn(&RawValue) -> Decoded<T>,
) -> Result<Option<(Decoded<T>, usize)>, ApiError> {
    loop {
        match place {
            Place::Start if skip(bytes, b'{').await? => *place = Place::Fields,
            Place::Start => return Err(ApiError::no_answer("the answer is not a list")),
            Place::Items if skip(bytes, b']').await? => *place = Place::Fields,
            Place::Items => return bytes.take(|rest| item(rest, &salvage)).await.map(Some),
            Place::Fields if skip(bytes, b'}').await? => return Ok(None),
            Place::Fields => {
                let (key, _) = bytes.take(|rest| value::<SmolStr>(rest)).await?;
                skip(bytes, b':').await?;
                match key.as_str() {
                    "metadata" => *metadata = Some(bytes.take(|rest| value(rest)).await?.0),
                    "items" if skip(bytes, b'[').await? => *place = Place::Items,
                    // Anything but null would make a list of something look empty.
                    "items" => bytes.take(|rest| value::<()>(rest)).await?.0,
                    _ => drop(bytes.take(|rest| value::<IgnoredAny>(rest)).await?),
                }
            }
        }
    }
}

/// Passes blanks and commas, and then `mark` if that comes next. Tells whether it did.
async fn skip(bytes: &mut Incoming, mark: u8) -> Result<bool, ApiError> {
    let found = bytes.take(|rest| {
        let at = rest.iter().position(|byte| !byte.is_ascii_whitespace() && *byte != b',');
        Ok(at.map(|at| (rest[at] == mark, at + usize::from(rest[at] == mark))))
    });
    Ok(found.await?.0)
}

fn value<'a, T: Deserialize<'a>>(rest: &'a [u8]) -> Parsed<T> {
    // A number that is cut off after its sign or its point would count as malformed.
    let end = rest.iter().rposition(|byte| !b"-+.eE".contains(byte)).map_or(0, |last| last + 1);
    let mut values = Deserializer::from_slice(&rest[..end]).into_iter();
    match values.next() {
        Some(Ok(value)) => Ok(Some((value, values.byte_offset()))),
        Some(Err(error)) if !error.is_eof() => Err(unreadable(&error)),
        _ => Ok(None),
    }
}

/// A readable object is gone over only once.
fn item<T: DeserializeOwned>(
    rest: &[u8],
    salvage: impl Fn(&RawValue) -> Decoded<T>,
) -> Parsed<Decoded<T>> {
    Ok(match value(rest) {
        Ok(object) => object.map(|(object, length)| (Ok(object), length)),
        Err(_) => value(rest)?.map(|(text, length)| (salvage(text), length)),
    })
}

#[cfg(test)]
mod tests {
    use jobwright_model::meta::MetadataOnly;

    use super::*;

    #[test]
    fn an_object_that_is_cut_off_at_any_byte_is_waited_for() {
        let text = r#"{"spec": [-1, 1.5, 1e+3, 2E-3, true, null, "\u00e9\ud83d\ude00é\\"],
            "metadata": {"name": "a", "uid": "a", "resourceVersion": "1", "deletionGracePeriodSeconds": -1}}"#;
        for length in 0..=text.len() {
            let part = &text.as_bytes()[..length];
            let whole = Ok((length == text.len()).then_some(length));
            assert_eq!(value::<MetadataOnly>(part).map(|it| it.map(|it| it.1)), whole);
            assert_eq!(value::<&RawValue>(part).map(|it| it.map(|it| it.1)), whole);
        }
    }
}
