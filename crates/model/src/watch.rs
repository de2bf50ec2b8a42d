use crate::Version;

/// One step of a list-then-watch of a resource.
#[derive(Debug, Clone, PartialEq)]
pub enum Change<T> {
    /// A consistent list is about to be requested. It may be begun again before it ends.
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
