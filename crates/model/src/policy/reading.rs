//! From an object's metadata to its policies.
//!
//! What cannot be used is left to the next level, except that a policy which deletes is switched
//! off: the text may have been meant to say "keep". And one that is a bound allows nothing.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use super::{
    Declaration, Level, PREFIX, Policies, Problem, TemplateMetadata,
    declaration::Table,
    exemptions::needs_its_pods,
    problem::{Fault, Place},
    spelling::guess,
};
use crate::{Unreadable, meta::Metadata, text::clip};

/// A label or an annotation.
type Entry<'a> = (Place, &'a str, &'a str);

fn entries(
    place: Place,
    map: &BTreeMap<SmolStr, impl AsRef<str>>,
) -> impl Iterator<Item = Entry<'_>> {
    map.iter().map(move |(key, value)| (place, key.as_str(), value.as_ref()))
}

fn own_entries(metadata: &Metadata) -> impl Iterator<Item = Entry<'_>> {
    entries(Place::Annotation, &metadata.annotations).chain(entries(Place::Label, &metadata.labels))
}

impl Policies {
    /// Every policy, in the order of the reference.
    pub const DECLARATIONS: &[Declaration] = <Self as Table>::DECLARATIONS;

    /// The policies of a Job, a pod or a custom resource. One that is no Job has an empty template.
    pub fn of_object(metadata: &Metadata, template: &TemplateMetadata) -> (Self, Vec<Problem>) {
        let all = own_entries(metadata)
            .chain(entries(Place::TemplateAnnotation, &template.annotations))
            .chain(entries(Place::TemplateLabel, &template.labels));
        let (mut policies, problems) = gather::<Self>(&metadata.annotations, all, Level::Object);
        if needs_its_pods(metadata, template) {
            policies.prune_succeeded_pods.get_or_insert(false);
        }
        (policies, problems)
    }

    /// The policies of a Namespace.
    pub fn of_namespace(metadata: &Metadata) -> (Self, Vec<Problem>) {
        gather(&metadata.annotations, own_entries(metadata), Level::Namespace)
    }

    /// Reads annotations alone, such as the defaults on a replica's Lease. [`Self::of_object`] and
    /// [`Self::of_namespace`] also find the policies that stand in the wrong place.
    pub fn read(annotations: &BTreeMap<SmolStr, String>, level: Level) -> (Self, Vec<Problem>) {
        // Anywhere but on a Lease, this key would be a wish to keep things.
        let is_policy = |(_, key, _): &Entry<'_>| key.strip_prefix(PREFIX) != Some("dry-run");
        gather(annotations, entries(Place::Annotation, annotations).filter(is_policy), level)
    }

    /// With every policy that deletes switched off, whatever the next level says.
    pub fn without_deletions(mut self) -> Self {
        for policy in Self::DECLARATIONS {
            self.switch_off(policy);
        }
        self
    }

    /// Sets the policy with this [`Declaration::key`] from its text.
    pub fn set(&mut self, key: &str, text: &str) -> Result<(), Unreadable> {
        Table::set(self, key, text)
    }
}

/// Reads `all` of an object's labels and annotations, of which `annotations` are the proper place.
pub(super) fn gather<'a, T: Table>(
    annotations: &'a BTreeMap<SmolStr, String>,
    all: impl Iterator<Item = Entry<'a>>,
    level: Level,
) -> (T, Vec<Problem>) {
    let stated = |policy: &Declaration| annotations.get(format!("{PREFIX}{}", policy.key).as_str());
    let (mut policies, known) = (T::default(), T::DECLARATIONS);
    let mut problems = Vec::new();
    // The API server gives a Job without labels those of its template, so most keys come twice.
    let (mut reported, mut foreign) = (BTreeSet::new(), BTreeSet::new());
    for (place, key, value) in all {
        let (fault, guess) = match key.strip_prefix(PREFIX) {
            Some(name) if place == Place::Annotation => {
                let Err(fault) = accept(&mut policies, name, value, level) else { continue };
                (fault, guess(known, key).unwrap_or_default())
            }
            _ if foreign.contains(key) => continue,
            _ => {
                let Some(guess) = guess(known, key) else {
                    foreign.insert(key);
                    continue;
                };
                // Many tools copy annotations to the template, which then cannot be edited.
                let proper = guess.policy.filter(|_| guess.certain).and_then(stated);
                if proper.is_some_and(|proper| place.is_on_template() || proper == value) {
                    continue;
                }
                (Fault::Misplaced(level), guess)
            }
        };
        // A guess yields to a policy that is stated beside it, but a contradiction does not.
        let in_doubt = |policy: &&Declaration| guess.certain || stated(policy).is_none();
        let off = guess.deleting.iter().copied().filter(in_doubt).collect();
        if reported.insert(key) {
            let (key, value) = (key.into(), clip(value, 100).into());
            problems.push(Problem { known, place, key, value, fault, guess, off, halts: None });
        }
    }
    for problem in &mut problems {
        problem.off.iter().for_each(|policy| policies.switch_off(policy));
        let meant = problem.guess.policy.filter(|it| it.only_on.is_none_or(|home| home == level));
        problem.halts = meant.filter(|policy| policies.halt(policy.key)).and_then(|it| it.halts);
    }
    (policies, problems)
}

fn accept<T: Table>(policies: &mut T, key: &str, value: &str, level: Level) -> Result<(), Fault> {
    let policy = T::DECLARATIONS.iter().find(|policy| policy.key == key);
    match policy.ok_or(Fault::UnknownKey)?.only_on {
        Some(home) if home != level => Err(Fault::OnlyOn(home)),
        _ => policies.set(key, value).map_err(Fault::Value),
    }
}
