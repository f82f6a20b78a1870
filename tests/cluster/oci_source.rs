//! Charts that real Helm pushed to a real registry.

use std::{net::SocketAddr, sync::mpsc};

use support::*;

/// Holds the samples 1.6.0 and 1.9.0, and the CRDs of the first also under the old tag spelling, as `v0.34.13`.
fn filled(access: Access) -> Option<Registry> {
    let (registry, samples) = (Registry::start(access)?, Releases::samples());
    let old = Releases::empty();
    old.write("0.34.13/crds/all.yaml", manifest_of(&samples, "1.6.0"));
    registry.push(&Chart::karpenter_with(&old, "0.34.13", &samples.workload("1.6.0")));
    for version in ["1.6.0", "1.9.0"] {
        registry.push(&Chart::karpenter(&samples, version));
    }
    Some(registry)
}

#[test]
fn an_open_registry_is_pulled_from_once_and_may_be_down_for_a_while() {
    let Some(mut registry) = filled(Access::Open) else { return };
    let (cluster, releases, source) = (Cluster::start(), Releases::samples(), registry.source());

    let gate = anonymous_token_gate(&registry);
    cluster.sync(format!("oci://{}/charts/karpenter", gate.address), &["--to", "0.34.13"]).succeeds();
    cluster.assert_crds(&releases, "1.6.0");
    cluster.no_crd_changes(|| cluster.sync(&source, &["--to", "1.8.0"]).exits(3).mentions(&["1.8.0", &source]));

    registry.stop();
    let _operator = cluster.no_crd_changes(|| {
        cluster.deploy(&releases.workload("1.9.0"));
        cluster.sync(&source, &[]).exits(1).mentions(&[&registry.host]);
        let operator = cluster.operator(&source).start();
        assert_mentions(&cluster.await_not_ready(KARPENTER, "SourceUnavailable"), &[&registry.host]);
        operator
    });
    let before = registry.fetches("/manifests/1.9.0");
    registry.resume();
    cluster.await_release(&releases, "1.9.0");
    assert_eq!(registry.fetches("/manifests/1.9.0") - before, 1);

    // The release is in memory now.
    registry.stop();
    cluster.delete(&crd_path(NODEOVERLAYS));
    cluster.tamper_with_node_pools();
    cluster.await_crds(&releases, "1.9.0");

    // What Helm writes meanwhile may be of a release that came out after the last listing.
    let newer = merged(releases.crd("1.9.0", NODEPOOLS), json!({"spec": {"names": {"shortNames": ["np"]}}}));

    cluster.await_release(&releases, "1.9.0");
    cluster.apply(&newer, "helm");
    cluster.await_not_ready(KARPENTER, "SourceUnavailable");
    assert_eq!(cluster.has_crd(&newer), Ok(()));
}

#[test]
fn a_private_registry_takes_a_ca_a_password_and_a_proxy() {
    let Some(registry) = filled(Access::Private) else { return };
    let (cluster, releases, source) = (Cluster::start(), Releases::samples(), registry.source());
    let trust = ["--ca-file", &registry.ca_file()];
    let sync = |version: &str, password: &str| {
        let config = cluster.file("config.json", registry.docker_config(password));
        cluster.cli("sync", &source).args(&trust).args(&["--to", version, "--registry-config", &config])
    };

    cluster.no_crd_changes(|| {
        cluster
            .sync(&source, &["--to", "1.6.0"])
            .exits(1)
            .mentions(&["invalid peer certificate: UnknownIssuer", "--ca-file"]);
        cluster.cli("sync", &source).args(&trust).args(&["--to", "1.6.0"]).output().exits(1).mentions(&["pullSecret"]);
        sync("1.6.0", "wrong").output().exits(1).mentions(&[&registry.host]);
    });
    sync("0.34.13", REGISTRY_PASSWORD).output().succeeds();
    cluster.assert_crds(&releases, "1.6.0");

    let (proxy, tunnels) = reporting_proxy();
    let proxied = || sync("1.6.0", REGISTRY_PASSWORD).env("HTTPS_PROXY", &format!("http://{}", proxy.address));
    proxied().env("NO_PROXY", "127.0.0.1").output().succeeds();
    assert_eq!(tunnels.try_iter().collect::<Vec<_>>(), [""; 0]);
    proxied().output().succeeds();
    assert!(tunnels.try_iter().any(|target| target == registry.host), "the registry was reached without the proxy");

    cluster.deploy(&releases.workload("1.9.0"));
    let operator = cluster.operator(&source).args(&trust).start();
    cluster.await_not_ready(KARPENTER, "SourceUnauthorized");
    cluster.set_crdsync(KARPENTER, json!({"source": {"url": source, "pullSecret": "mirror"}}));
    assert_mentions(&cluster.await_not_ready(KARPENTER, "SourceUnauthorized"), &["mirror"]);

    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mirror", "namespace": OPERATOR},
        "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": registry.docker_config(REGISTRY_PASSWORD)},
    });
    cluster.create(&secret);
    cluster.await_release(&releases, "1.9.0");
    assert!(!operator.log().contains(REGISTRY_PASSWORD));
}

/// Stands before a registry, and demands a token that anyone may fetch, as public registries do.
fn anonymous_token_gate(registry: &Registry) -> Server {
    let (address, upstream) = (SocketAddr::from(([127, 0, 0, 1], free_port())), registry.host.clone());
    Server::start_at(address, None, move |request| {
        if request.target.starts_with("/token?") && request.target.contains("scope=repository") {
            return Response::new(200, json!({"token": "anyone"}).to_string());
        }
        if request.headers.get("authorization").is_none_or(|it| it != "Bearer anyone") {
            let challenge = format!(r#"Bearer realm="http://{address}/token",service="test""#);
            return Response::new(401, "").header("www-authenticate", &challenge);
        }
        let accept = request.headers.get("accept").cloned().unwrap_or_default();
        let answer = http_client(None).get(format!("http://{upstream}{}", request.target)).header("accept", accept);
        let answer = answer.send().unwrap();
        Response::new(answer.status().as_u16(), answer.bytes().unwrap())
    })
}

/// An HTTP proxy that tunnels to loopback only, and reports each target.
fn reporting_proxy() -> (Server, mpsc::Receiver<String>) {
    let (report, targets) = mpsc::channel();
    let proxy = connect_proxy(move |target| {
        let _ = report.send(target.to_owned());
        target.parse().ok()
    });
    (proxy, targets)
}
