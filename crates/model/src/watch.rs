use crate::{Version, Versioned, meta::Metadata};

/// One step of a list-then-watch of a resource.
#[derive(Debug, Clone, PartialEq)]
pub enum Change<T> {
    /// A list is about to be requested. It may be begun again before it ends.
    ListBegan,
    /// One object of that list.
    Listed(T),
    /// The list is whole: whatever it lacked did not exist at this version.
    ListEnded(Version),
    /// An object was added or changed.
    Applied(T),
    /// An object was deleted; this is its last state, with the version of the deletion.
    Deleted(T),
}

impl<T> Change<T> {
    /// The same step, about another view of its object.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Change<U> {
        match self {
            Self::ListBegan => Change::ListBegan,
            Self::Listed(object) => Change::Listed(convert(object)),
            Self::ListEnded(version) => Change::ListEnded(version),
            Self::Applied(object) => Change::Applied(convert(object)),
            Self::Deleted(object) => Change::Deleted(convert(object)),
        }
    }
}

impl<T, E> Change<Result<T, E>> {
    /// The step, unless it is about an object that is an error.
    pub fn transpose(self) -> Result<Change<T>, E> {
        Ok(match self {
            Self::ListBegan => Change::ListBegan,
            Self::Listed(object) => Change::Listed(object?),
            Self::ListEnded(version) => Change::ListEnded(version),
            Self::Applied(object) => Change::Applied(object?),
            Self::Deleted(object) => Change::Deleted(object?),
        })
    }
}

/// An object, or the news that it could not be read.
pub type Decoded<T> = Result<T, Undecodable>;

impl<T: Versioned> Versioned for Decoded<T> {
    fn version(&self) -> Version {
        self.as_ref().map_or_else(|bad| bad.metadata.resource_version, T::version)
    }
}

/// An object that exists but cannot be read. Leaving it out would make it look deleted.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{cause}")]
#[non_exhaustive]
pub struct Undecodable {
    /// As much of its metadata as could be read. The other fields are empty.
    pub metadata: Box<Metadata>,
    /// What is wrong with it.
    pub cause: String,
}

impl Undecodable {
    /// An object with this metadata, of which the rest cannot be read for this reason.
    pub fn new(metadata: Metadata, cause: impl Into<String>) -> Self {
        Self { metadata: Box::new(metadata), cause: cause.into() }
    }
}
