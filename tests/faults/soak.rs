//! Rounds of random upgrades, rollbacks, drift, object edits and SIGKILL. `SOAK_ROUNDS=200` is the long form.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use support::*;

/// In order. Moves go to a neighbour, or anywhere among the releases that serve v1 alone.
const LADDER: [&str; 9] = ["0.37.8", "1.0.6", "1.0.14", "1.1.0", "1.4.0", "1.7.0", "1.8.0", "1.9.0", "1.13.1"];
const FIRST_V1_ONLY: usize = 3;
const FIRST_WITH_REPLICAS: usize = 6;

struct Soak<'a> {
    cluster: &'a Cluster,
    releases: &'a Releases,
    random: Rng,
    operator: Operator,
    webhook: Option<Webhook>,
    rung: usize,
    /// What each NodePool must still hold, in v1.
    pools: BTreeMap<String, Value>,
}

impl Soak<'_> {
    fn deploy(&mut self, rung: usize) {
        let workload = self.releases.workload(LADDER[rung]);
        self.cluster.deploy(&workload);
        self.cluster.finish_rollout(&workload);
        match (rung < FIRST_V1_ONLY, &self.webhook) {
            (true, None) => self.webhook = Some(Webhook::start(self.cluster, &workload)),
            (true, Some(_)) => {}
            (false, _) => self.webhook = None,
        }
        self.rung = rung;
    }

    fn edit_pool(&mut self) {
        let name = format!("pool-{}", self.random.u8(..6));
        let lifetime = self.random.choice(["Never", "48h"]).unwrap();
        let spec = json!({"limits": {"cpu": self.random.u16(1..).to_string()}, "template": {"spec": {"expireAfter": lifetime}}});
        let pool = merged(
            node_pool("v1", &name),
            json!({"metadata": {"labels": {"edit": self.random.u32(..).to_string()}}, "spec": spec}),
        );
        self.cluster.apply(&pool, "gitops");
        self.pools.insert(name, pool);
    }

    fn toggle_static_pool(&mut self) {
        match self.pools.remove("static") {
            Some(pool) => self.cluster.delete(&path_of(&pool)),
            None => drop(self.pools.insert(
                "static".into(),
                json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool",
                "metadata": {"name": "static"}, "spec": self.cluster.create(&static_node_pool("static"))["spec"]}),
            )),
        }
    }

    fn maybe_kill(&mut self) {
        if self.random.u8(..3) == 0 {
            std::thread::sleep(Duration::from_millis(self.random.u64(..400)));
            self.operator.kill();
            self.operator = self.cluster.operator(self.releases).start();
        }
    }

    fn round(&mut self) {
        self.edit_pool();
        if self.rung >= FIRST_WITH_REPLICAS && self.random.bool() {
            self.toggle_static_pool();
        }
        let (from, last) = (self.rung, LADDER.len() - 1);
        let to = match self.random.u8(..5) {
            0 if from >= FIRST_V1_ONLY => self.random.usize(FIRST_V1_ONLY..=last),
            0 | 1 => (from + 1).min(last),
            2 => from,
            _ => from.saturating_sub(1),
        };
        let to = if from == 0 && self.random.bool() { 1 } else { to };
        let drifts = self.random.u8(..3) == 0;
        println!("{} to {}, drift: {drifts}", LADDER[from], LADDER[to]);
        // Drift comes after the CRDs have followed: a newer CRD that was edited is of no release, and would be taken back.
        self.deploy(to);
        self.maybe_kill();
        if to < FIRST_WITH_REPLICAS && self.pools.contains_key("static") {
            assert_mentions(&self.cluster.await_blocked(KARPENTER, "ValueWouldBeLost"), &["NodePool \"static\""]);
            self.check_values();
            self.toggle_static_pool();
        }
        self.cluster.await_release(self.releases, LADDER[to]);
        if drifts {
            self.cluster.tamper_with_node_pools();
            self.maybe_kill();
            self.cluster.await_crds(self.releases, LADDER[to]);
        }
        self.check_values();
    }

    /// A touch first, since that is when a pruned value is lost for good.
    fn check_values(&mut self) {
        for (name, pool) in &self.pools {
            let touch = json!({"metadata": {"annotations": {"touched": self.random.u32(..).to_string()}}});
            let now = self.cluster.patch(&path_of(pool), &touch);
            assert_eq!(merged(now.clone(), pool.clone()), now, "{name} has lost a value");
        }
        for crd in [NODEPOOLS, NODECLAIMS] {
            let listed = self.cluster.crd(crd)["status"]["storedVersions"].take();
            let unlisted = |object: &Value| {
                !items(&listed).iter().any(|version| object["apiVersion"] == format!("karpenter.sh/{}", text(version)))
            };
            assert_eq!(self.cluster.stored(crd).into_iter().find(unlisted), None, "storedVersions is {listed}");
        }
        let claims = self.cluster.list("/apis/karpenter.sh/v1/nodeclaims");
        assert_eq!(claims.len(), CLAIMS);
        claims
            .into_iter()
            .for_each(|claim| assert_eq!(merged(claim.clone(), node_claim("v1", name_of(&claim))), claim));
    }
}

const CLAIMS: usize = 20;

#[test]
fn random_rounds_end_in_the_right_crds_with_every_value_intact() {
    let Some(releases) = Releases::aws() else { return };
    let cluster = Cluster::without_guards();
    let operator = cluster.operator(&releases).start();
    cluster.set_crdsync(KARPENTER, json!({"downgrade": "WhenLossless"}));
    let mut soak = Soak {
        cluster: &cluster,
        releases: &releases,
        random: crate::seeded(),
        operator,
        webhook: None,
        rung: 0,
        pools: BTreeMap::new(),
    };
    soak.deploy(1);
    cluster.await_release(&releases, LADDER[1]);
    cluster.create_node_claims("v1", CLAIMS);
    (0..crate::setting("SOAK_ROUNDS", 15)).for_each(|_| soak.round());
}
