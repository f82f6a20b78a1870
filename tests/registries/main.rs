//! Hosted registries and cloud logins, as stand-ins on loopback in front of a real registry.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod catalog;
mod cloud_login;
mod listening;
mod outage;
mod profiles;
mod stored_login;
mod throttling;

use std::time::Duration;

use support::*;

/// Outlasts any test.
const HOUR: Duration = Duration::from_secs(3600);

fn registry_with(versions: &[&str]) -> Option<Registry> {
    let registry = Registry::start(Access::Open)?;
    for version in versions {
        registry.push(&Chart::karpenter(&Releases::samples(), version));
    }
    Some(registry)
}

/// The CRDs of 1.6.0 under a controller of 1.8.0, as `helm upgrade` leaves them.
fn stale_cluster() -> Cluster {
    let (cluster, releases) = (Cluster::without_guards(), Releases::samples());
    cluster.install_crds(&releases, "1.6.0");
    cluster.deploy(&releases.workload("1.8.0"));
    cluster
}

/// Every `Authorization` that the registry itself has been sent, in order.
fn authorizations(hosted: &Hosted) -> Vec<String> {
    let to_registry = hosted.internet.exchanges().into_iter().filter(|it| it.host() == hosted.profile.host());
    to_registry.filter_map(|mut it| it.request.headers.remove("authorization")).collect()
}
