//! A Job's pod template.

use jobwright_events::Owner;
use jobwright_model::policy::{Policies, TemplateMetadata};
use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};
use serde_json::value::{RawValue, to_raw_value};
use smol_str::SmolStr;

use crate::resources::Resources;

/// A template of more bytes than this is not cached. One can have over a million.
const LARGE: usize = 64 * 1024;

/// A pod template, kept as JSON so that fields newer than this release reach the pod.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Template {
    pub(super) raw: Box<RawValue>,
    /// The bytes that it had, if only what decisions need is left of it. No pod can be made from that.
    pub(crate) abridged_from: Option<usize>,
    /// Whether a failed container is restarted in its pod.
    pub restarts_on_failure: bool,
    /// Whether a main container asks for that by a `restartPolicy` of its own.
    pub(crate) has_restarting_container: bool,
    /// Whether it has labels.
    pub labelled: bool,
    /// Whether its pods name their PodGroup themselves.
    pub(crate) names_group: bool,
    /// Whether the Job's owner expects a PodGroup that nobody is going to make.
    pub(crate) lacks_group: bool,
    /// Whether Kueue reserves quota for its pods.
    pub(crate) is_queued: bool,
    /// Taken out once it has been read for the Job's policies, so that only its text is kept.
    pub(super) metadata: TemplateMetadata,
    /// The Job's policies, if it has any that `Job::policy` cannot hold. They are needed for as
    /// long as the template is, and a released `Job` can take no new field.
    pub(super) policies: Option<Box<Policies>>,
    /// What controls the Job, which is here for the same reason.
    pub(crate) owner: Option<Box<Owner>>,
}

impl Template {
    pub(crate) fn is_large(&self) -> bool {
        self.raw.get().len() > LARGE
    }

    /// It with no more of its text than [`Self::images`] and [`Self::resources`] read.
    pub(super) fn abridged(&self) -> Option<Self> {
        #[derive(Deserialize, Serialize)]
        struct Outline<'a> {
            #[serde(borrow)]
            spec: Spec<'a>,
        }
        #[derive(Deserialize, Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec<'a> {
            #[serde(borrow)]
            containers: Option<Vec<Container<'a>>>,
            init_containers: Option<Vec<Container<'a>>>,
            resources: Option<&'a RawValue>,
        }
        #[derive(Deserialize, Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Container<'a> {
            #[serde(default)]
            name: SmolStr,
            image: Option<SmolStr>,
            #[serde(default)]
            restart_policy: SmolStr,
            #[serde(borrow)]
            resources: Option<&'a RawValue>,
        }
        Some(Self {
            raw: to_raw_value(&serde_json::from_str::<Outline<'_>>(self.raw.get()).ok()?).ok()?,
            abridged_from: Some(self.raw.get().len()),
            metadata: TemplateMetadata::default(),
            policies: self.policies.clone(),
            owner: self.owner.clone(),
            ..*self
        })
    }

    /// Reads its images, those of the main containers first.
    pub(crate) fn images(&self) -> impl Iterator<Item = SmolStr> {
        #[derive(Default, Deserialize)]
        struct Outline {
            spec: Spec,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            containers: Option<Vec<Container>>,
            init_containers: Option<Vec<Container>>,
        }
        #[derive(Deserialize)]
        struct Container {
            image: Option<SmolStr>,
        }
        let spec = serde_json::from_str::<Outline>(self.raw.get()).unwrap_or_default().spec;
        spec.containers.into_iter().chain(spec.init_containers).flatten().filter_map(|it| it.image)
    }

    /// Reads the memory that it asks for.
    pub(crate) fn resources(&self) -> Resources {
        #[derive(Default, Deserialize)]
        struct Outline {
            spec: Resources,
        }
        serde_json::from_str::<Outline>(self.raw.get()).unwrap_or_default().spec
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Outline {
            metadata: TemplateMetadata,
            spec: Spec,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            restart_policy: SmolStr,
            scheduling_group: Option<IgnoredAny>,
            containers: Option<Vec<Container>>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Container {
            restart_policy: Option<SmolStr>,
        }

        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let Outline { metadata, spec } =
            serde_json::from_str(raw.get()).map_err(serde::de::Error::custom)?;
        let mut own_policies =
            spec.containers.into_iter().flatten().filter_map(|it| it.restart_policy);
        Ok(Self {
            has_restarting_container: own_policies.any(|policy| policy != "Never"),
            raw,
            abridged_from: None,
            restarts_on_failure: spec.restart_policy == "OnFailure",
            labelled: metadata.is_labelled(),
            names_group: spec.scheduling_group.is_some(),
            lacks_group: false,
            is_queued: false,
            metadata,
            policies: None,
            owner: None,
        })
    }
}
