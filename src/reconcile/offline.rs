//! `plan --from`: reads two releases, and plans the way from one to the other with no cluster.

use crate::model::api::Spec;
use crate::model::finding::{Finding, Reason, Result};
use crate::model::manifest::Manifest;
use crate::model::version::Version;
use crate::plan::{Facts, Origin, Snapshot, offline, release};
use crate::report::{Inspection, Outcome, SourceState};
use crate::source::{Catalog, Location, SourceOptions};

/// `spec.version` is the release to go to.
pub async fn preview(spec: Spec, from: &Version, manifests: &[Manifest], options: &SourceOptions) -> Result<Outcome> {
    if spec.helm_release().is_some() {
        let message = "Helm's record of a release is in the cluster, and --from uses none";
        return Err(Finding::new(Reason::InvalidSpec, message, "Set spec.source.url and spec.source.chart instead"));
    }
    let cluster = offline::unread(spec, manifests);
    let address = release::source(&cluster, options.default.as_deref()).map_err(|unknown| match unknown.reason {
        Reason::ProviderUnknown => {
            let message = "No manifest shows a cloud whose Karpenter has a built-in source";
            Finding::new(unknown.reason, message, "Give --objects a NodeClass, or set --source to the provider's chart")
        }
        _ => unknown,
    })?;
    let catalog = Catalog::new(Location::parse(address, cluster.spec.chart())?, options, None);
    let (installed, wanted) = (catalog.current(from).await?, catalog.current(&release::target(&cluster)?).await?);

    let mut cluster = cluster;
    cluster.learn_groups(wanted.crds.keys());
    release::vet(&cluster, &wanted, &catalog.address)?;
    let cluster = offline::settled_at(cluster, &installed, manifests);
    let mut snapshot = Snapshot { cluster, release: wanted, origin: Origin::Local, facts: Facts::default() };
    let plan = offline::plan(&mut snapshot, manifests);
    let source = SourceState { address: catalog.address.clone(), is_remote: catalog.is_remote(), failure: None };
    let outcome = Outcome::planned(snapshot, plan, source, Some(from.clone()), Vec::new(), Inspection::default());
    Ok(Outcome { is_offline: true, ..outcome })
}
