//! Stored logins: Helm's, Docker's, a credential helper's and a pull secret's.

use support::*;

use crate::{HOUR, authorizations, registry_with, stale_cluster};

#[test]
fn the_login_that_helm_or_docker_has_is_used() {
    let Some(registry) = registry_with(&["1.6.0", "1.8.0"]) else { return };
    let cluster = stale_cluster();
    let plan = |hosted: &Hosted, path: &str, config: Value| {
        let home = scratch();
        write_file(home.path().join(path), config.to_string());
        let plan = hosted.anonymous(&cluster, "plan").env("HOME", &home.path().to_string_lossy());
        let outcome = plan.env("PATH", &hosted.keychain()).output();
        hosted.assert_no_leak(&outcome.text());
        outcome
    };
    let (helm, docker) = (".config/helm/registry/config.json", ".docker/config.json");

    // What `az acr login` leaves is an identity token.
    let acr = Hosted::start(Profile::Acr, &registry, HOUR);
    let config = acr.docker_config();
    plan(&acr, docker, config.clone()).succeeds();
    acr.revoke();
    plan(&acr, docker, config).exits(1).mentions(&["SourceUnauthorized", docker, "renew that login"]);

    let hub = Hosted::start(Profile::DockerHub, &registry, HOUR);
    plan(&hub, helm, hub.docker_config()).succeeds();
    plan(&hub, docker, json!({"credHelpers": {"https://index.docker.io/v1/": "keychain"}})).succeeds();
    plan(&hub, docker, json!({"credsStore": "absent"})).exits(1).mentions(&["docker-credential-absent", "Install"]);
    plan(&hub, docker, json!({})).exits(1).mentions(&["SourceUnauthorized", "helm registry login"]);

    // A login that has long expired, or a helper that is gone, does not stand in the way of a public chart.
    let public = Hosted::start(Profile::EcrPublic, &registry, HOUR);
    public
        .inject(|request| request.header("authorization").starts_with("Basic").then(|| registry_error(403, "DENIED")));
    let expired = json!({"auths": {Profile::EcrPublic.host(): {"auth": to_base64("AWS:expired")}}});
    plan(&public, docker, expired.clone()).succeeds();
    plan(&public, docker, json!({"credsStore": "absent"})).succeeds();
    // One that is asked for does.
    let file = cluster.file("config.json", expired.to_string());
    public.cli(&cluster, "plan").args(&["--registry-config", &file]).output().exits(1).mentions(&[&file, "403"]);
}

#[test]
fn a_rotated_pull_secret_is_read_again_and_runs_no_helper() {
    let Some(registry) = registry_with(&["1.6.0", "1.8.0"]) else { return };
    let (cluster, releases) = (stale_cluster(), Releases::samples());
    let set_secret = |config: Value| {
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mirror", "namespace": OPERATOR},
            "type": "kubernetes.io/dockerconfigjson", "data": {".dockerconfigjson": to_base64(config.to_string())},
        });
        cluster.apply(&secret, "tester");
    };

    // The helper has the right login, and is not asked.
    let hub = Hosted::start(Profile::DockerHub, &registry, HOUR);
    set_secret(json!({"auths": {}, "credsStore": "keychain"}));
    let spec = cluster.spec_file(json!({"source": {"pullSecret": "mirror"}}));
    let plan = hub.cli(&cluster, "plan").args(&["-f", &spec, "--namespace", OPERATOR]);
    plan.output().exits(1).mentions(&["SourceUnauthorized", "401"]);

    // As with a CronJob that renews ECR's password.
    let ecr = Hosted::start(Profile::PrivateEcr, &registry, HOUR);
    set_secret(ecr.docker_config());
    let operator = ecr.anonymous(&cluster, "run").start();
    cluster.await_not_ready(KARPENTER, "SourceUnauthorized");
    cluster.set_crdsync(KARPENTER, json!({"source": {"pullSecret": "mirror"}}));
    cluster.await_release(&releases, "1.8.0");

    ecr.revoke();
    set_secret(ecr.docker_config());
    registry.push(&Chart::karpenter(&releases, "1.9.0"));
    cluster.upgrade_to(&releases, "1.9.0");
    let sent = authorizations(&ecr);
    assert_ne!(sent.first(), sent.last());
    ecr.assert_no_leak(&operator.log());
}
