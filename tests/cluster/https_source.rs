//! One manifest for each release, at a URL.

use support::*;

#[test]
fn a_manifest_per_release_is_followed_over_https() {
    let (cluster, releases, identity) = (Cluster::start(), Releases::samples(), Identity::for_loopback());
    // As a forge serves release assets: a redirect, and then a manifest with more than CRDs in it.
    let server = Server::start(Some(&identity), |request| {
        let samples = Releases::samples();
        match request.target.split('/').collect::<Vec<_>>()[1..] {
            ["download", "v2.0.0", _] => Response::new(200, "<!DOCTYPE html>\n<html><body>Sign in</body></html>\n"),
            ["download", "v2.1.0", _] => Response::new(503, "try later"),
            ["download", tag, "install.yaml"] => {
                Response::new(302, "").header("location", &format!("/assets/{}", &tag[1..]))
            }
            ["assets", version] if samples.versions().iter().any(|it| it == version) => {
                let workload = samples.workload(version);
                Response::new(200, format!("{}---\n{}\n", manifest_of(&samples, version), workload.service))
            }
            _ => Response::new(404, "Not Found"),
        }
    });
    let source = format!("https://{}/download/v{{version}}/install.yaml", server.address);
    let ca_file = cluster.file("ca.pem", &identity.ca);
    let sync_to = |version| cluster.cli("sync", &source).args(&["--ca-file", &ca_file, "--to", version]).output();

    cluster.no_crd_changes(|| {
        cluster
            .sync(&source, &["--to", "1.6.0"])
            .exits(1)
            .mentions(&["invalid peer certificate: UnknownIssuer", "--ca-file"]);
        sync_to("1.5.0").exits(3).mentions(&["1.5.0", &server.address.to_string()]);
        sync_to("2.0.0").exits(1).mentions(&["v2.0.0/install.yaml", "HTML"]);
        sync_to("2.1.0").exits(1).mentions(&["503"]);
    });
    sync_to("1.6.0").succeeds();
    cluster.assert_crds(&releases, "1.6.0");
    assert!(!cluster.exists(&path_of(&releases.workload("1.6.0").service)), "a document that is no CRD was applied");

    // `spec.source` outranks `--source`, which here has no release at all.
    let nothing = Releases::empty();
    let _operator = cluster.operator(&nothing).args(&["--ca-file", &ca_file]).start();
    cluster.await_not_ready(KARPENTER, "DeploymentNotFound");
    cluster.set_crdsync(KARPENTER, json!({"source": {"url": source}}));
    for version in ["1.7.0", "1.9.0"] {
        cluster.upgrade_to(&releases, version);
    }

    // Such a source cannot list its releases, and still a rollback must not be taken for drift.
    cluster.deploy(&releases.workload("1.7.0"));
    cluster.await_status(KARPENTER, "CRDsAhead", |it| it.is("Ready", "True", "CRDsAhead"));
    cluster.assert_crds(&releases, "1.9.0");
}
