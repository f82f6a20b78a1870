//! Workload identities that are set up wrongly, and sources that they are not for.

use support::*;

use crate::{HOUR, registry_with, stale_cluster};

#[test]
fn a_failing_cloud_login_names_its_cause() {
    let Some(registry) = registry_with(&["1.6.0", "1.8.0"]) else { return };
    let cluster = stale_cluster();
    let other_token = cluster.file("token", "token-of-another-pod");
    let fails = |hosted: &Hosted, name: &str, value: &str, phrases: &[&str]| {
        let plan = hosted.cli(&cluster, "plan").env(name, value).output();
        let shown = plan.exits(1).mentions(&["SourceUnauthorized"]).mentions(phrases).text();
        assert!(!shown.contains("token-of-another-pod"), "{shown}");
        hosted.assert_no_leak(&shown);
    };

    let ecr = Hosted::start(Profile::PrivateEcr, &registry, HOUR);
    ecr.anonymous(&cluster, "plan").output().exits(1).mentions(&[ecr.profile.host(), "401", "workload identity"]);
    let role = "arn:aws:iam::123456789012:role/other";
    fails(&ecr, "AWS_ROLE_ARN", role, &[role, "sts.eu-west-1.amazonaws.com", "AccessDenied", "trusts"]);
    fails(&ecr, "AWS_WEB_IDENTITY_TOKEN_FILE", &other_token, &["InvalidIdentityToken"]);
    fails(&ecr, "AWS_WEB_IDENTITY_TOKEN_FILE", "absent", &["token file absent cannot be read"]);

    // The API's own way to throttle is waited out, and its way to refuse is not.
    let mut codes = vec!["AccessDeniedException", "ThrottlingException"];
    ecr.inject(move |request| {
        let code = if request.header("host").starts_with("api.ecr.") { codes.pop() } else { None };
        code.map(|code| Response::json(400, json!({"__type": code})))
    });
    let phrases = ["api.ecr.eu-west-1.amazonaws.com", "AccessDeniedException", "ecr:GetAuthorizationToken"];
    fails(&ecr, "AWS_ROLE_SESSION_NAME", "test", &phrases);

    // The stand-in checks the signature, which names the registry's region.
    let plan = cluster.cli_behind(&ecr.internet, "plan", &format!("oci://{ECR_IN_ANOTHER_REGION}/karpenter/karpenter"));
    ecr.inject(|request| (request.header("host") == ECR_IN_ANOTHER_REGION).then(|| Response::new(401, "")));
    let plan = ecr.logged_in(ecr.profile, plan).env("AWS_ENDPOINT_URL_ECR", "https://api.ecr.eu-west-1.amazonaws.com");
    plan.output().exits(1).mentions(&["InvalidSignatureException"]);

    let cache = Hosted::start(Profile::PullThroughCache, &registry, HOUR);
    fails(&cache, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &other_token, &["EKS Pod Identity", "400"]);
    // The agent is reached over plain HTTP, so a proxy must not see the Pod's token.
    let no_proxy_there = format!("http://127.0.0.1:{}", free_port());
    cache.cli(&cluster, "plan").env("HTTP_PROXY", &no_proxy_there).output().succeeds();

    let acr = Hosted::start(Profile::Acr, &registry, HOUR);
    fails(
        &acr,
        "AZURE_FEDERATED_TOKEN_FILE",
        &other_token,
        &["login.microsoftonline.com", "AADSTS700213", "federated"],
    );
}

#[test]
fn no_login_goes_to_a_host_that_it_is_not_for() {
    let Some(registry) = registry_with(&["1.8.0"]) else { return };
    let cluster = stale_cluster();
    let hosted = Hosted::start(Profile::Acr, &registry, HOUR);
    let with_every_login = |source: &str| {
        let run = cluster.cli_behind(&hosted.internet, "plan", source);
        Profile::ALL.into_iter().fold(run, |run, profile| hosted.logged_in(profile, run))
    };
    let challenge =
        |realm: &str| Response::new(401, "").header("www-authenticate", &format!("Bearer realm=\"{realm}\""));

    // Each asks for a login, and names either its own token service or that of the registry which it imitates.
    hosted.inject(move |request| match request.header("host") {
        "docker.io.example" => Some(challenge("https://auth.docker.io/token")),
        host if LOOK_ALIKES.contains(&host) => Some(challenge(&format!("https://{host}/token"))),
        _ => None,
    });
    for host in LOOK_ALIKES {
        with_every_login(&format!("oci://{host}/karpenter/karpenter")).output().exits(1).mentions(&[host, "401"]);
        with_every_login(&format!("https://{host}/{{version}}.yaml")).output().exits(1).mentions(&[host, "401"]);
    }

    // The registry is the right one, and its challenge leads elsewhere.
    hosted.inject(move |_| Some(challenge("https://mirror.azurecr.io.example/token")));
    with_every_login(&hosted.profile.source()).output().exits(1).mentions(&["token service on another host"]);

    for Exchange { request, .. } in hosted.internet.exchanges() {
        let is_login = request.method == "POST" || request.header("authorization").starts_with("Basic");
        assert!(!is_login, "{request:?}");
    }

    // Nor does a redirect take the exchange's token along.
    hosted.inject(|request| {
        let moved = Response::new(307, "").header("location", "https://mirror.azurecr.io.example/oauth2/exchange");
        (request.path() == "/oauth2/exchange").then_some(moved)
    });
    let shown = hosted.cli(&cluster, "plan").output().exits(1).mentions(&["/oauth2/exchange answered 307"]).text();
    hosted.assert_no_leak(&shown);
}
