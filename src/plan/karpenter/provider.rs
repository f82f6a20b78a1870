//! Which cloud's Karpenter a cluster runs. A provider is known by the API group of its NodeClass.

use std::collections::BTreeSet;

use super::{AUTO_MODE, CORE_GROUP, GROUP_PREFIX};
use crate::model::crd::group_of;
use crate::model::finding::{Finding, Reason, Result};
use crate::model::version::Version;
use crate::plan::ClusterState;

pub const AWS: &str = "karpenter.k8s.aws";
pub const AZURE: &str = "karpenter.azure.com";

/// Each provider's source, and parts of an image path that only its images have, mirrored or not.
const BUILT_IN: [(&str, &str, &[&str]); 2] = [
    (AZURE, "oci://mcr.microsoft.com/aks/karpenter/karpenter", &["aks/karpenter/", "karpenter-provider-azure"]),
    (
        AWS,
        "oci://public.ecr.aws/karpenter/karpenter",
        &["public.ecr.aws/karpenter/", "ecr-public/karpenter/", "karpenter-provider-aws"],
    ),
];

/// What a cluster shows of its provider.
pub struct Evidence<'a> {
    image: Option<&'a str>,
    crds: &'a BTreeSet<String>,
}

impl<'a> Evidence<'a> {
    pub fn of(cluster: &'a ClusterState) -> Self {
        Self { image: cluster.workload().and_then(|workload| workload.image()), crds: &cluster.names }
    }
}

fn of_crds<'a>(names: impl IntoIterator<Item = &'a String>) -> BTreeSet<&'a str> {
    let groups = names.into_iter().map(|name| group_of(name));
    groups.filter(|group| group.starts_with(GROUP_PREFIX) && *group != CORE_GROUP).collect()
}

/// What the image says, and what the CRDs say.
fn signs<'a>(evidence: &Evidence<'a>) -> [BTreeSet<&'a str>; 2] {
    let image = evidence.image.unwrap_or_default();
    let by_image = BUILT_IN.iter().find(|(.., marks)| marks.iter().any(|mark| image.contains(mark)));
    let mut by_crds = of_crds(evidence.crds);
    by_crds.extend(evidence.crds.contains(AUTO_MODE).then_some(AWS));
    [by_image.map(|(group, ..)| *group).into_iter().collect(), by_crds]
}

/// By the image, and else by the CRDs.
fn groups<'a>(evidence: &Evidence<'a>) -> BTreeSet<&'a str> {
    signs(evidence).into_iter().find(|groups| !groups.is_empty()).unwrap_or_default()
}

pub fn identify<'a>(evidence: &Evidence<'a>) -> Option<&'a str> {
    let mut groups = groups(evidence);
    if groups.len() == 1 { groups.pop_first() } else { None }
}

pub fn source(evidence: &Evidence<'_>) -> Result<&'static str> {
    let groups = groups(evidence);
    let built_in = BUILT_IN.iter().find(|(group, ..)| identify(evidence) == Some(group));
    built_in.map(|(_, source, _)| *source).ok_or_else(|| {
        let message = match groups.is_empty() {
            true => "Neither the image's path nor a NodeClass CRD shows which cloud's Karpenter this is".into(),
            false => format!("There is no built-in source for a cluster with the API groups {}", listed(&groups)),
        };
        Finding::new(Reason::ProviderUnknown, message, "Set spec.source.url or --source to the provider's chart")
    })
}

pub fn vet<'a>(version: &Version, crds: impl IntoIterator<Item = &'a String>, evidence: &Evidence<'_>) -> Result<()> {
    let release = of_crds(crds);
    let disagrees = |(groups, _): &(BTreeSet<&str>, &str)| {
        !groups.is_empty() && !release.is_empty() && groups.is_disjoint(&release)
    };
    let Some((groups, sign)) =
        signs(evidence).into_iter().zip(["the controller's image is", "its CRDs are"]).find(disagrees)
    else {
        return Ok(());
    };
    let message = format!(
        "Release {version} of the source is for the provider {}, and in this cluster {sign} for {}",
        listed(&release),
        listed(&groups)
    );
    Err(Finding::new(
        Reason::ProviderMismatch,
        message,
        "Set spec.source.url or --source to the chart of the cluster's provider",
    ))
}

fn listed(groups: &BTreeSet<&str>) -> String {
    groups.iter().copied().collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const EC2: &str = "ec2nodeclasses.karpenter.k8s.aws";
    const AKS: &str = "aksnodeclasses.karpenter.azure.com";
    const MIRROR: &str = "mirror.example:5000/karpenter/controller:1.8.0";

    fn with<T>(image: &str, crds: &[&str], ask: impl Fn(&Evidence<'_>) -> Result<T>) -> Result<T, Reason> {
        let crds = crds.iter().map(ToString::to_string).collect();
        ask(&Evidence { image: Some(image), crds: &crds }).map_err(|finding| finding.reason)
    }

    #[test]
    fn the_image_or_the_node_class_picks_the_source() {
        let (aws, azure) =
            (Ok("oci://public.ecr.aws/karpenter/karpenter"), Ok("oci://mcr.microsoft.com/aks/karpenter/karpenter"));
        assert_eq!(with("public.ecr.aws/karpenter/controller:1.8.0", &[], source), aws);
        assert_eq!(with("mcr.microsoft.com/aks/karpenter/controller:1.7.0", &[], source), azure);
        assert_eq!(with(MIRROR, &[EC2, "nodepools.karpenter.sh"], source), aws);
        assert_eq!(with(MIRROR, &[AKS], source), azure);
    }

    #[test]
    fn no_source_is_guessed() {
        for crds in [&[][..], &[EC2, AKS], &["gcenodeclasses.karpenter.k8s.gcp"]] {
            assert_eq!(with(MIRROR, crds, source), Err(Reason::ProviderUnknown));
        }
    }

    #[test]
    fn either_sign_refuses_another_providers_release() {
        let aws_release = |evidence: &Evidence<'_>| vet(&Version::new(1, 7, 0), &[EC2.to_owned()], evidence);
        assert_eq!(with(MIRROR, &[], aws_release), Ok(()));
        assert_eq!(with(MIRROR, &[AKS], aws_release), Err(Reason::ProviderMismatch));
        assert_eq!(
            with("mcr.microsoft.com/aks/karpenter/controller:1.7.0", &[EC2], aws_release),
            Err(Reason::ProviderMismatch)
        );
    }
}
