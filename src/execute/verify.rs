//! Checks that every served version of a CRD answers a list.

use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::Cluster;
use crate::model::crd::{Installed, titled};
use crate::model::finding::{Finding, Reason};

/// A cluster with several API servers takes 5 s to establish a new CRD.
const ESTABLISHING: Duration = Duration::from_secs(10);

/// One finding for each version that does not.
pub async fn unlistable(cluster: &Cluster, crd: &Installed) -> Vec<Finding> {
    let title = titled(&crd.def.name);
    if let Some(conflict) = crd.condition("NamesAccepted", "False") {
        let remedy = "Remove or rename the CRD that it collides with";
        return vec![Finding::about(Reason::VersionNotListable, &title, format!("is not served: {conflict}"), remedy)];
    }
    let list = async |version: &str| {
        let (call, start) = (crd.def.resource(version).list().metadata().with("limit", 1), Instant::now());
        loop {
            match cluster.send(&call).await.err()? {
                error if error.code() == 404 && start.elapsed() < ESTABLISHING => {
                    tokio::time::sleep(Duration::from_millis(5) + start.elapsed() / 4).await;
                }
                error if matches!(error.code(), 0 | 401 | 403) && !crd.def.has_webhook() => return Some(error.into()),
                error if matches!(error.code(), 401 | 403) => return Some(error.into()),
                error => {
                    let remedy = match crd.def.has_webhook() {
                        true => "Check that the controller's pods run and serve their conversion webhook",
                        false => "Check the API server's log",
                    };
                    let predicate = format!("does not answer a list of {version}: {}", error.message());
                    return Some(Finding::about(Reason::VersionNotListable, &title, predicate, remedy));
                }
            }
        }
    };
    futures::future::join_all(crd.def.served().map(list)).await.into_iter().flatten().collect()
}
