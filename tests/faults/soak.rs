//! Rounds of random upgrades, failed upgrades, rollbacks, reinstalls, look-alikes, partial mirrors, drift and SIGKILL.
//! `SOAK_ROUNDS=200` is the long form.

mod fleet;

use std::time::Duration;

use fastrand::Rng;
use support::*;

use self::fleet::Fleet;

const V1_ONLY: [&str; 5] = ["1.1.0", "1.7.0", "1.8.0", "1.9.0", "1.13.1"];

/// The releases that a controller may move to. Those across 1.0 are listed more than once, to be chosen often.
fn moves_from(version: &str) -> Vec<&'static str> {
    match version {
        "0.37.0" => vec!["0.37.8", "1.0.6", "1.0.14"],
        "0.37.8" => vec!["0.37.0", "0.37.0", "1.0.6", "1.0.14"],
        "1.0.6" => vec!["0.37.8", "0.37.8", "1.0.14", "1.1.0"],
        "1.0.14" => vec!["0.37.8", "0.37.8", "0.37.8", "1.0.6", "1.1.0", "1.8.0"],
        _ => V1_ONLY.into_iter().filter(|other| *other != version).chain(["1.0.14"; 4]).collect(),
    }
}

fn is_before(version: &str, other: &str) -> bool {
    semver::Version::parse(version).unwrap() < semver::Version::parse(other).unwrap()
}

struct Soak<'a> {
    cluster: &'a Cluster,
    /// Where the operator reaches the API server.
    address: &'a str,
    releases: &'a Releases,
    random: Rng,
    operator: Option<Operator>,
    /// The source, while it is not the whole of `releases`.
    mirror: Option<Releases>,
    /// The release of the pods that run, and their namespace and webhook.
    running: &'static str,
    namespace: &'static str,
    webhook: Option<Webhook>,
    fleet: Fleet<'a>,
}

impl<'a> Soak<'a> {
    fn start(cluster: &'a Cluster, address: &'a str, releases: &'a Releases) -> Self {
        let mut soak = Self {
            cluster,
            address,
            releases,
            random: crate::seeded(),
            operator: None,
            mirror: None,
            running: "0.37.0",
            namespace: "kube-system",
            webhook: None,
            fleet: Fleet::new(cluster),
        };
        soak.restart_operator();
        soak.use_mirror(None);
        soak.roll_out("0.37.0");
        soak.await_settled();
        soak.fleet.create_node_claims(soak.api_version());
        soak
    }

    fn round(&mut self) {
        self.fleet.edit_pool(self.api_version(), &mut self.random);
        if !is_before(self.running, "1.8.0") && self.random.bool() {
            self.fleet.toggle_static_pool();
        }
        if self.random.u8(..3) == 0 {
            self.change_look_alike();
        }
        let to = self.random.choice(moves_from(self.running)).unwrap();
        let mirror = (self.random.u8(..3) == 0).then(|| self.releases.only(&[self.running, to]));
        self.use_mirror(mirror);

        match (self.random.u8(..8), is_before(self.running, to)) {
            (0, _) => self.reinstall(),
            (1..=3, true) => self.fail_to_upgrade(to),
            (4, true) => self.upgrade_ahead_of_the_mirror(to),
            _ => self.move_to(to),
        }
        self.await_settled();
        if self.random.u8(..4) == 0 {
            self.drift();
        }
        self.fleet.assert_intact(self.api_version());
    }

    fn move_to(&mut self, to: &'static str) {
        println!("{} to {to}", self.running);
        self.roll_out(to);
        self.maybe_kill();
        if is_before(to, "1.8.0") && self.fleet.has_static_pool() {
            assert_mentions(&self.cluster.await_blocked(KARPENTER, "ValueWouldBeLost"), &["NodePool \"static\""]);
            self.fleet.assert_intact(self.api_version());
            self.fleet.toggle_static_pool();
        }
    }

    fn fail_to_upgrade(&mut self, to: &'static str) {
        println!("{} to {to}, whose pods never start, and back", self.running);
        self.cluster.deploy(&self.workload(to));
        self.maybe_kill();
        if self.webhook.is_none() && self.has_webhook(to) {
            self.cluster.await_not_ready(KARPENTER, "VersionNotListable");
        } else if self.has_leftover_newer_than(to) {
            self.cluster.await_not_ready(KARPENTER, "RolloutInProgress");
        } else {
            self.await_ready(to);
        }
        self.fleet.assert_intact(self.api_version());
        self.roll_out(self.running);
        self.maybe_kill();
    }

    /// A rollback leaves NodeOverlay behind. It goes back to a release that ships it once that has rolled out.
    fn has_leftover_newer_than(&self, version: &str) -> bool {
        let shipped = self.releases.crds(version).into_iter().find(|crd| name_of(crd) == NODEOVERLAYS);
        let (Some(shipped), Ok(live)) = (shipped, self.cluster.try_get(&crd_path(NODEOVERLAYS))) else { return false };
        let written_for =
            text(&live["metadata"]["annotations"]["karpenter-crd-operator.dev/applied"]).split(' ').next();
        written_for.is_some_and(|release| is_before(version, release)) && self.cluster.has_crd(&shipped).is_err()
    }

    fn upgrade_ahead_of_the_mirror(&mut self, to: &'static str) {
        println!("{} to {to}, which the mirror gets late", self.running);
        self.use_mirror(Some(self.releases.only(&[self.running])));
        self.cluster.deploy(&self.workload(to));
        self.maybe_kill();
        self.cluster.await_blocked(KARPENTER, "ReleaseNotFound");
        self.cluster.assert_crds(self.releases, self.running);
        self.fleet.assert_intact(self.api_version());
        self.use_mirror(Some(self.releases.only(&[to])));
        self.roll_out(to);
    }

    fn reinstall(&mut self) {
        let namespace = self.random.choice(["kube-system", "karpenter"]).unwrap();
        println!("{} is uninstalled, and installed in {namespace}", self.running);
        self.cluster.undeploy(&self.workload(self.running));
        self.webhook = None;
        self.maybe_kill();
        self.cluster.await_not_ready(KARPENTER, "DeploymentNotFound");
        self.namespace = namespace;
        self.roll_out(self.running);
    }

    fn change_look_alike(&mut self) {
        let version = self.random.choice(["0.37.0", "1.0.6", "1.14.1"]).unwrap();
        println!("a tenant's Deployment is at {version}");
        self.cluster.deploy_as_tenant(&self.releases.workload(version).in_namespace("team-a"));
    }

    fn drift(&mut self) {
        println!("drift");
        self.cluster.tamper_with_node_pools();
        self.maybe_kill();
        self.cluster.await_crds(self.releases, self.running);
        self.await_settled();
    }

    fn workload(&self, version: &str) -> Workload {
        self.releases.workload(version).in_namespace(self.namespace)
    }

    fn has_webhook(&self, version: &str) -> bool {
        self.workload(version).webhook_port().is_some()
    }

    /// The one that the running pods use.
    fn api_version(&self) -> &'static str {
        if is_before(self.running, "1.0.0") { "v1beta1" } else { "v1" }
    }

    fn roll_out(&mut self, version: &'static str) {
        let workload = self.workload(version);
        self.cluster.deploy(&workload);
        if !self.has_webhook(version) {
            self.webhook = None;
        } else if self.webhook.is_none() {
            self.webhook = Some(Webhook::start(self.cluster, &workload));
        }
        self.cluster.finish_rollout(&workload);
        self.running = version;
    }

    fn use_mirror(&mut self, mirror: Option<Releases>) {
        let source = mirror.as_ref().map(|mirror| json!({"source": {"url": mirror.to_string()}}));
        self.cluster.set_crdsync(KARPENTER, merged(source.unwrap_or(json!({})), json!({"downgrade": "WhenLossless"})));
        self.mirror = mirror;
    }

    fn maybe_kill(&mut self) {
        if self.random.u8(..3) == 0 {
            std::thread::sleep(Duration::from_millis(self.random.u64(..400)));
            self.restart_operator();
        }
    }

    fn restart_operator(&mut self) {
        self.operator = None;
        self.operator = Some(self.cluster.operator(self.releases).via(self.address).start());
    }

    fn await_settled(&self) {
        self.cluster.await_status(KARPENTER, "the rollout", |status| status.0["rolledOutVersion"] == self.running);
        self.await_ready(self.running);
    }

    /// Waits for `Ready`, which must then be the truth.
    fn await_ready(&self, version: &str) {
        let status = self.cluster.await_release(self.releases, version);
        assert_eq!([&status.0["controllerVersion"], &status.0["deployment"]["namespace"]], [version, self.namespace]);
        self.fleet.assert_every_version_answers();
    }
}

#[test]
fn random_rounds_leave_the_controller_able_to_write_and_every_value_intact() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let mut soak = Soak::start(&cluster, &cluster.url, &releases);
    (0..crate::setting("SOAK_ROUNDS", 15)).for_each(|_| soak.round());
}

#[test]
fn random_rounds_behind_a_balancer_with_a_server_that_lags() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let second = SecondServer::start(&cluster);
    let balancer = Balancer::by_connection(&cluster, &second);
    let mut soak = Soak::start(&cluster, &balancer.url, &releases);
    for _ in 0..crate::setting("SOAK_ROUNDS", 15).div_ceil(3) {
        let lag = Duration::from_millis(soak.random.u64(500..4000));
        println!("one API server lags for {lag:?}");
        second.lag();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(lag);
                second.catch_up();
            });
            soak.round();
        });
    }
}
