//! The API server, or the way to it, fails.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use support::*;

#[test]
fn restarts_and_broken_watches_are_outlasted() {
    let (cluster, releases) = (Cluster::without_guards(), Releases::samples());
    let proxy = Proxy::start(&cluster);
    cluster.deploy(&releases.workload("1.6.0"));
    let _operator = cluster.operator(&releases).via(&proxy.url).start();
    cluster.await_release(&releases, "1.6.0");

    proxy.expire_watches();
    cluster.upgrade_to(&releases, "1.7.0");
    proxy.expire_watches();
    cluster.tamper_with_node_pools();
    cluster.await_crds(&releases, "1.7.0");

    cluster.restart_api_server();
    cluster.upgrade_to(&releases, "1.8.0");

    proxy.silence_watches();
    cluster.upgrade_to(&releases, "1.9.0");
    cluster.delete(&crd_path(NODECLAIMS));
    cluster.await_crds(&releases, "1.9.0");
}

#[test]
fn a_write_without_an_answer_is_given_up_and_made_again() {
    let (cluster, releases) = (Cluster::without_guards(), Releases::samples());
    let proxy = Proxy::start(&cluster);
    cluster.deploy(&releases.workload("1.7.0"));
    let _operator = cluster.operator(&releases).via(&proxy.url).start();
    cluster.await_release(&releases, "1.7.0");

    proxy.once(is_crd_apply, || Fate::Ignore);
    cluster.deploy(&releases.workload("1.8.0"));
    cluster.await_not_ready(KARPENTER, "Progressing");
    cluster.await_release(&releases, "1.8.0");

    proxy.once(is_crd_apply, || Fate::LoseAnswer);
    cluster.upgrade_to(&releases, "1.9.0");
    assert_eq!(proxy.faults(), 2);
}

#[test]
fn a_migration_outlasts_refusals_expired_lists_and_a_restart() {
    const CLAIMS: usize = 600;
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let proxy = Proxy::start(&cluster);
    cluster.deploy(&releases.workload("0.37.0"));
    let _operator = cluster.operator(&releases).via(&proxy.url).start();
    cluster.await_release(&releases, "0.37.0");
    cluster.create(&lasting_node_pool());
    cluster.create_node_claims("v1beta1", CLAIMS);

    let (random, expiries) = (Mutex::new(crate::seeded()), std::sync::Arc::new(AtomicUsize::new(0)));
    let expired = expiries.clone();
    proxy.set(move |request| {
        let (_, token) = request.target.split_once("continue=").unwrap_or_default();
        match (token.is_empty() || is_watch(request), random.lock().unwrap().u8(..100)) {
            // Once with the offer to go on, as the server makes it, and once without.
            (false, _) if expired.fetch_add(1, Ordering::SeqCst) < 3 => {
                let token = url::form_urlencoded::parse(token.as_bytes()).next().unwrap().0.into_owned();
                match expired.load(Ordering::SeqCst) {
                    1 => Fate::Refuse(json!({"code": 410, "reason": "Expired", "metadata": {"continue": token}})),
                    2 => Fate::Pass,
                    _ => refuse(410),
                }
            }
            (_, 0..3) => refuse(500),
            (_, 3..6) => refuse(429),
            (_, 6..8) if request.method != "GET" => Fate::LoseAnswer,
            (_, 8..40) if request.method == "PATCH" && request.target.contains("/customresourcedefinitions/") => {
                refuse(409)
            }
            _ => Fate::Pass,
        }
    });
    let _webhook = cluster.deploy_with_webhook(&releases.workload("1.0.14"));
    eventually("the migration is under way", || cluster.count_stored_as(NODECLAIMS, "v1") > 0);
    cluster.restart_api_server();
    eventually("only v1 is stored", || {
        let trimmed = cluster.crd(NODECLAIMS)["status"]["storedVersions"] == json!(["v1"]);
        let ready = cluster
            .status(KARPENTER)
            .is_ok_and(|status| status.is("Ready", "True", "InSync") && status.0["crdVersion"] == "1.0.14");
        assert!(
            !(trimmed || ready) || cluster.count_stored_as(NODECLAIMS, "v1") == CLAIMS,
            "trimmed: {trimmed}, Ready: {ready}"
        );
        trimmed && ready
    });
    cluster.upgrade_to(&releases, "1.1.0");

    assert!(proxy.faults() > 30 && expiries.load(Ordering::SeqCst) > 3);
    assert_eq!(cluster.stored(NODEPOOLS)[0]["spec"]["template"]["spec"]["expireAfter"], "Never");
    for claim in cluster.stored(NODECLAIMS) {
        let wanted = node_claim("v1", name_of(&claim));
        assert_eq!(merged(claim.clone(), wanted), claim);
    }
    // An object whose fix was refused is a warning, and is tried again.
    eventually("no field manager names v1beta1", || {
        let is_fixed = |claim: &Value| {
            items(&claim["metadata"]["managedFields"]).iter().all(|entry| entry["apiVersion"] == "karpenter.sh/v1")
        };
        cluster.stored(NODECLAIMS).iter().all(is_fixed)
    });
}

#[test]
fn a_leader_that_was_cut_off_writes_nothing_when_it_returns() {
    let (cluster, releases) = (Cluster::without_guards(), Releases::samples());
    let (first_way, second_way) = (Proxy::start(&cluster), Proxy::start(&cluster));
    let replica = |name: &str, way: &Proxy| {
        cluster.operator(&releases).env("POD_NAME", name).args(&["--lease-seconds", "6"]).via(&way.url).start()
    };
    let leads = |operator: &Operator| operator.metrics().contains("karpenter_crd_operator_leader 1");
    cluster.deploy(&releases.workload("1.7.0"));
    let first = replica("first", &first_way);
    cluster.await_release(&releases, "1.7.0");
    let second = replica("second", &second_way);

    // The leader's write of 1.8.0 is caught on its way, and arrives only when the other replica is writing 1.9.0.
    let gate = std::sync::Arc::new(std::sync::RwLock::new(()));
    let (closed, caught) = (gate.write().unwrap(), std::sync::Arc::new(AtomicUsize::new(0)));
    let (held, count) = (gate.clone(), caught.clone());
    first_way.set(move |request| {
        if count.fetch_add(usize::from(is_crd_apply(request)), Ordering::SeqCst) > 0 || is_crd_apply(request) {
            drop(held.read());
        }
        Fate::Pass
    });
    cluster.deploy(&releases.workload("1.8.0"));
    eventually("the write is caught", || caught.load(Ordering::SeqCst) > 0);
    cluster.deploy(&releases.workload("1.9.0"));
    eventually("the second replica leads", || {
        let second_leads = leads(&second);
        assert!(!(second_leads && leads(&first)), "two leaders");
        second_leads
    });
    cluster.await_crds(&releases, "1.9.0");
    let caught_before = caught.load(Ordering::SeqCst);
    cluster.no_crd_changes(|| {
        drop(closed);
        throughout(seconds(4), "the first replica waits", || !leads(&first));
    });
    assert_eq!(caught.load(Ordering::SeqCst), caught_before);
    cluster.await_release(&releases, "1.9.0");
}
