//! Each command on each kind of source, with the smallest and the largest input.

use std::collections::HashMap;

use support::*;

use crate::follow::Upgrade;
use crate::measure::*;

/// The samples, with a NodePool CRD that has grown to about 1.5 MB of YAML.
fn large(samples: &Releases, versions: [&str; 2]) -> Releases {
    let releases = samples.only(&versions);
    for version in versions {
        let mut crd = samples.crd(version, NODEPOOLS);
        let field =
            json!({"type": "string", "description": format!("One of the many settings of {version}. ").repeat(6)});
        let group: Value = (0..40).map(|index| (format!("field{index}"), field.clone())).collect();
        for index in 0..90 {
            let spec = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
            spec["properties"][format!("group{index}")] = json!({"type": "object", "properties": group});
        }
        let file =
            samples.crd_files(version).into_iter().find(|file| name_of(&read_yaml(file)[0]) == NODEPOOLS).unwrap();
        releases.write(
            &format!("{version}/crds/{}", file.file_name().unwrap().display()),
            serde_saphyr::to_string(&crd).unwrap(),
        );
    }
    releases
}

pub fn run(real: &Releases) {
    let (samples, pair) = (Releases::samples(), ["1.8.0", "1.9.0"]);
    let inputs = [
        ("samples", samples.only(&pair), pair),
        ("real", real.only(&["1.2.3", "1.5.4"]), ["1.2.3", "1.5.4"]),
        ("1.5 MB", large(&samples, pair), pair),
    ];
    let mut table = Table::default();
    for (input, releases, pair) in &inputs {
        let (archives, registry) =
            (Releases::empty(), Registry::start(Access::Open).expect("docker-registry is installed"));
        let mut files = HashMap::new();
        for version in pair {
            let chart = Chart::karpenter(releases, version);
            chart.package(archives.path());
            registry.push(&chart);
            let texts: Vec<_> =
                releases.crd_files(version).iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
            files.insert(format!("/{version}.yaml"), texts.join("\n---\n"));
        }
        let web = Server::start(None, move |request| {
            files.get(&request.target).map_or(Response::new(404, ""), |text| Response::new(200, text.as_str()))
        });
        let sources = [
            ("folder", releases.to_string()),
            ("archives", archives.to_string()),
            ("registry", registry.source()),
            ("web", format!("http://{}/{{version}}.yaml", web.address)),
        ];
        let cluster = Cluster::start();
        cluster.install_operator_without_guards();
        for (kind, source) in (0..turns(3)).flat_map(|_| &sources) {
            let upgrade = Upgrade::new(&cluster, releases, source, *pair);
            table.add(&format!("{input}, {kind}, `run`"), upgrade.run());
            let [plan, sync] = upgrade.once();
            table.add(&format!("{input}, {kind}, `sync`"), sync);
            table.add(&format!("{input}, {kind}, `plan`"), plan);
        }
    }
    table.print("Input, source, command", false);
}
