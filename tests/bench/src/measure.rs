//! Stopwatches, memory readings and the table that they end up in.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Command;
use std::time::{Duration, Instant};

use support::*;

pub fn turns(default: usize) -> usize {
    std::env::var("TURNS").map_or(default, |turns| turns.parse().unwrap())
}

/// `ONLY` narrows a part to the inputs whose names hold that text.
pub fn is_chosen(name: &str) -> bool {
    std::env::var("ONLY").ok().is_none_or(|only| name.contains(&only))
}

/// Waits until the API server has rebuilt its caches and its OpenAPI documents after a CRD write.
pub fn await_calm(cluster: &Cluster) {
    within(seconds(300), "the API server is idle", || {
        let before = cluster.api_server_ticks();
        std::thread::sleep(Duration::from_millis(500));
        cluster.api_server_ticks() - before <= 3
    });
}

pub fn stored_objects_path(crd: &Value) -> String {
    let storage = items(&crd["spec"]["versions"]).iter().find(|version| version["storage"] == true).unwrap();
    objects_path(name_of(crd), text(&storage["name"]))
}

/// The least that any client must ask for: a dry run of each changed CRD, its write, and a list of its objects.
/// The bodies are made beforehand, and the answers are not parsed.
pub fn bare_requests(cluster: &Cluster, releases: &Releases, pair: [&str; 2], with_lists: bool) -> Turn {
    let (changed, client) = (changed_crds(releases, pair), http_client(Some(&cluster.identity.ca)));
    let crds = releases.crds(pair[1]).into_iter().filter(|crd| changed.contains(name_of(crd)));
    let crds: Vec<_> = crds.map(|crd| (crd.to_string(), crd)).collect();
    let send = |request: reqwest::blocking::RequestBuilder| {
        let metadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        request
            .bearer_auth(ADMIN)
            .header("accept", metadata)
            .send()
            .unwrap()
            .error_for_status()
            .unwrap()
            .bytes()
            .unwrap()
    };
    let start = Instant::now();
    for query in ["&dryRun=All", ""] {
        let write = |(body, crd): &(String, Value)| {
            let url = format!("{}{}?force=true&fieldManager=helm{query}", cluster.url, crd_path(name_of(crd)));
            send(client.patch(url).header("content-type", "application/apply-patch+yaml").body(body.clone()));
            if with_lists && query.is_empty() {
                while cluster.try_get(&stored_objects_path(crd)).is_err() {}
            }
        };
        std::thread::scope(|scope| crds.iter().for_each(|crd| drop(scope.spawn(|| write(crd)))));
    }
    Turn { done: Some(milliseconds(start)), ..Turn::default() }
}

/// Starts the operator on CRDSyncs that are all there already, each given by its name, its release and its spec.
pub fn until_in_sync(cluster: &Cluster, source: &Releases, syncs: &[(String, String, Value)]) -> Turn {
    let crd = Outcome::of(cluster.command(binary()).arg("crd")).succeeds();
    cluster.apply(&parse_yaml(&crd.stdout)[0], "tester");
    syncs.iter().for_each(|(name, _, spec)| cluster.set_crdsync(name, spec.clone()));
    let (start, operator) = (Instant::now(), cluster.operator(source).start());
    for (name, version, _) in syncs {
        within(seconds(180), &format!("{name} is in sync"), || {
            cluster
                .status(name)
                .is_ok_and(|status| status.is("Ready", "True", "InSync") && status.0["crdVersion"] == **version)
        });
    }
    let done = Some(milliseconds(start));
    // It goes on to look ahead at the next releases.
    std::thread::sleep(seconds(15));
    Turn { updated: None, done, peak_mib: Some(memory_mib(&operator, "VmHWM")) }
}

pub fn milliseconds(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1000.0
}

/// One turn of one contender. A figure that does not apply is `None`.
#[derive(Clone, Copy, Default)]
pub struct Turn {
    /// Milliseconds until a watch has seen every CRD updated.
    pub updated: Option<f64>,
    /// Milliseconds until the command has ended, or the CRDSync is Ready.
    pub done: Option<f64>,
    pub peak_mib: Option<f64>,
}

/// Runs a command under GNU time, which reports its peak memory.
pub fn timed(cluster: &Cluster, command: &Command) -> Turn {
    timed_to(0, cluster, command)
}

/// The same for a command that ends with this exit status.
pub fn timed_to(code: i32, cluster: &Cluster, command: &Command) -> Turn {
    let report = cluster.fresh_path("memory");
    let mut wrapped = wrapped("/usr/bin/time", &["-q", "-f", "%M", "-o"], command);
    wrapped.arg(&report).arg(command.get_program()).args(command.get_args());
    let start = Instant::now();
    let outcome = Outcome::of(&mut wrapped);
    let done = milliseconds(start);
    outcome.exits(code);
    let kib: f64 = std::fs::read_to_string(report).unwrap().trim().parse().unwrap();
    Turn { updated: None, done: Some(done), peak_mib: Some(kib / 1024.0) }
}

/// `VmRSS` or `VmHWM` of a running process.
pub fn memory_mib(process: &Daemon, figure: &str) -> f64 {
    process.memory_kib(figure) as f64 / 1024.0
}

/// Opens a watch on a collection, from now on. Only metadata is sent, unless `whole`.
pub fn watch(cluster: &Cluster, path: &str, whole: bool) -> impl Iterator<Item = Value> + Send + use<> {
    let accept = |kind: &str| format!("application/json;as={kind};g=meta.k8s.io;v=v1");
    let list =
        cluster.request(reqwest::Method::GET, path, ("accept", &accept("PartialObjectMetadataList")), None).unwrap();
    let url =
        format!("{}{path}?watch=true&resourceVersion={}", cluster.url, text(&list["metadata"]["resourceVersion"]));
    let request = http_client(Some(&cluster.identity.ca)).get(url).bearer_auth(ADMIN);
    let events = request
        .header("accept", if whole { "application/json".into() } else { accept("PartialObjectMetadata") })
        .send()
        .unwrap();
    BufReader::new(events).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["object"].take())
}

/// The CRDs that an upgrade adds or changes.
pub fn changed_crds(releases: &Releases, [from, to]: [&str; 2]) -> BTreeSet<String> {
    let old = releases.crds(from);
    let changed = releases.crds(to).into_iter().filter(|crd| old.iter().all(|old| old["spec"] != crd["spec"]));
    changed.map(|crd| name_of(&crd).into()).collect()
}

/// Runs `contender`, and adds the time until each of the CRDs has a new spec.
pub fn until_updated(cluster: &Cluster, crds: &BTreeSet<String>, contender: impl FnOnce() -> Turn) -> Turn {
    let before = cluster.try_list_metadata(CRDS).unwrap();
    let generation = |name: &str| before.iter().find(|crd| crd["name"] == name).map(|crd| crd["generation"].clone());
    let (mut events, mut pending) = (watch(cluster, CRDS, false), crds.clone());
    std::thread::scope(|scope| {
        let start = Instant::now();
        let watcher = scope.spawn(move || {
            while !pending.is_empty() {
                let crd = events.next().unwrap();
                pending.retain(|name| {
                    name != name_of(&crd) || generation(name).as_ref() == Some(&crd["metadata"]["generation"])
                });
            }
            milliseconds(start)
        });
        let turn = contender();
        Turn { updated: Some(watcher.join().unwrap()), ..turn }
    })
}

/// The turns of each contender, in the order in which they first ran.
#[derive(Default)]
pub struct Table(Vec<(String, Vec<Turn>)>);

impl Table {
    pub fn add(&mut self, contender: &str, turn: Turn) {
        match self.0.iter_mut().find(|(name, _)| name == contender) {
            Some((_, turns)) => turns.push(turn),
            None => self.0.push((contender.into(), vec![turn])),
        }
    }

    /// Prints each figure as its median, its range, and its ratio to the first row's median.
    pub fn print(&self, title: &str, with_ratios: bool) {
        type Column = (&'static str, fn(&Turn) -> Option<f64>);
        let columns: [Column; 3] =
            [("CRDs updated, ms", |t| t.updated), ("Done, ms", |t| t.done), ("Peak memory, MiB", |t| t.peak_mib)];
        let sorted = |turns: &[Turn], figure: fn(&Turn) -> Option<f64>| {
            let mut values: Vec<f64> = turns.iter().filter_map(figure).collect();
            values.sort_by(f64::total_cmp);
            values
        };
        let columns: Vec<_> = columns
            .into_iter()
            .filter(|(_, figure)| self.0.iter().any(|(_, turns)| figure(&turns[0]).is_some()))
            .collect();
        let heads: String = columns.iter().map(|(head, _)| format!(" {head} |")).collect();
        println!("\n| {title} |{heads}\n|---|{}", "---|".repeat(columns.len()));
        for (contender, turns) in &self.0 {
            let cells = columns.iter().map(|(head, figure)| {
                let (values, first) = (sorted(turns, *figure), sorted(&self.0[0].1, *figure));
                let Some(median) = values.get(values.len() / 2) else { return " |".into() };
                let ratio =
                    first.get(first.len() / 2).filter(|_| with_ratios).map(|first| format!(", {:.2}×", median / first));
                match head.ends_with("MiB") {
                    true => format!(" {median:.1}{} |", ratio.unwrap_or_default()),
                    false => format!(
                        " {median:.0} ({:.0}–{:.0}){} |",
                        values[0],
                        values[values.len() - 1],
                        ratio.unwrap_or_default()
                    ),
                }
            });
            println!("| {contender} |{}", cells.collect::<String>());
        }
    }
}

/// Creates NodeClaims of about the size that Karpenter's have.
pub fn create_claims(cluster: &Cluster, version: &str, indices: std::ops::Range<usize>) {
    let keys = ["category", "cpu", "family", "generation", "hypervisor", "memory", "size"]
        .map(|key| format!("karpenter.k8s.aws/instance-{key}"));
    let labels: Value = keys.iter().map(|key| (key.as_str(), "4")).collect();
    let types: Vec<_> = (0..40).map(|index| format!("m{index}.xlarge")).collect();
    let requirement = |key: &str, values: Value| json!({"key": key, "operator": "In", "values": values});
    let requirements = [
        requirement("node.kubernetes.io/instance-type", json!(types)),
        requirement("karpenter.sh/capacity-type", json!(["on-demand", "spot"])),
        requirement("kubernetes.io/arch", json!(["amd64"])),
        requirement("kubernetes.io/os", json!(["linux"])),
    ];
    let owner = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": "default", "uid": "0"});
    let more = json!({
        "metadata": {"labels": labels, "ownerReferences": [owner]},
        "spec": {"requirements": requirements, "resources": {"requests": {"cpu": "2", "memory": "4Gi", "pods": "9"}}},
    });
    cluster.create_all(
        &indices.map(|index| merged(node_claim(version, &claim_name(index)), more.clone())).collect::<Vec<_>>(),
    );
}
