//! One story, told with each hosted registry.

use std::thread::sleep;

use support::*;

use crate::{HOUR, authorizations, registry_with, stale_cluster};

const EVENTS: &str = "/api/v1/namespaces/default/events";

#[test]
fn ecr_public() {
    repair_upgrade_and_restart(Profile::EcrPublic);
}

#[test]
fn private_ecr_through_irsa() {
    repair_upgrade_and_restart(Profile::PrivateEcr);
}

#[test]
fn a_pull_through_cache_through_pod_identity() {
    repair_upgrade_and_restart(Profile::PullThroughCache);
}

#[test]
fn acr_through_workload_identity() {
    repair_upgrade_and_restart(Profile::Acr);
}

#[test]
fn docker_hub_through_a_credential_helper() {
    repair_upgrade_and_restart(Profile::DockerHub);
}

fn repair_upgrade_and_restart(profile: Profile) {
    let Some(registry) = registry_with(&["1.6.0", "1.8.0"]) else { return };
    let (cluster, releases) = (stale_cluster(), Releases::samples());
    let start = |hosted: &Hosted| hosted.cli(&cluster, "run").args(&["--log-level", "debug"]).start();
    let shown = |operator: &Operator| {
        let (syncs, events) = (cluster.get(CRDSYNCS), cluster.get(EVENTS));
        format!("{}{}{syncs}{events}", operator.log(), operator.metrics())
    };

    let lifetime = seconds(4);
    let hosted = Hosted::start(profile, &registry, lifetime);
    let mut operator = start(&hosted);
    cluster.await_release(&releases, "1.8.0");

    // A release that comes out after every token has expired, so that it cannot have been fetched ahead.
    let expired = authorizations(&hosted);
    sleep(lifetime);
    let sent_so_far = authorizations(&hosted).len();
    registry.push(&Chart::karpenter(&releases, "1.9.0"));
    cluster.upgrade_to(&releases, "1.9.0");
    // ECR Public states no lifetime, so only its refusal tells.
    if profile != Profile::EcrPublic {
        let sent_since = authorizations(&hosted).split_off(sent_so_far);
        assert!(!sent_since.iter().any(|sent| expired.contains(sent)), "a token was used past its stated lifetime");
    }
    hosted.assert_no_leak(&shown(&operator));
    assert_eq!(operator.terminate(), Some(0));

    // A restart, with a repair to make.
    cluster.delete(&crd_path(NODEOVERLAYS));
    eventually("the CRD is gone", || !cluster.exists(&crd_path(NODEOVERLAYS)));
    let hosted = Hosted::start(profile, &registry, HOUR);
    let operator = start(&hosted);
    cluster.await_crds(&releases, "1.9.0");

    // A token that is refused long before its stated end is replaced within the same pass.
    hosted.revoke();
    registry.tag("1.9.0", ["1.9.1".into()]);
    cluster.set_crdsync(KARPENTER, json!({"version": "1.9.1"}));
    cluster.await_in_sync(KARPENTER, "1.9.1");
    let events = cluster.list(EVENTS);
    assert!(!events.iter().any(|event| text(&event["reason"]).starts_with("Source")), "{events:?}");
    hosted.assert_no_leak(&shown(&operator));

    // Without a tag list, only the look-ahead is unknown.
    let (status, reason) = match profile {
        Profile::PrivateEcr => ("Unknown", "SourceUnauthorized"),
        _ => ("True", "NoNewerRelease"),
    };
    cluster
        .await_status(KARPENTER, reason, |it| it.is("Upgradeable", status, reason) && it.is("Ready", "True", "InSync"));
}

/// So the profiles are not shaped after our own client.
#[test]
fn helm_pulls_through_each_profile() {
    let Some(registry) = registry_with(&["1.8.0"]) else { return };
    for profile in Profile::ALL {
        let (hosted, home) = (Hosted::start(profile, &registry, HOUR), scratch());
        write_file(home.path().join(".config/helm/registry/config.json"), hosted.docker_config().to_string());
        let mut helm = isolated(Helm::V3.program(), home.path());
        helm.envs(hosted.internet.variables()).current_dir(home.path());
        Outcome::of(helm.args(["pull", &profile.source(), "--version", "1.8.0", "--untar"])).succeeds();
        assert_eq!(files_in(home.path().join("karpenter/crds")).len(), Releases::samples().crd_files("1.8.0").len());
        assert!(!authorizations(&hosted).is_empty(), "{profile:?} let Helm in without authorization");
    }
}
