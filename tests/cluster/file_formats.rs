//! Files as people save them, in a source and in `-f`.

use support::*;

const BYTE_ORDER_MARK: &str = "\u{feff}";
const HTML: &str =
    "<!DOCTYPE html>\n<html>\n<head><title>404 Not Found</title></head>\n<body>Not Found</body>\n</html>\n";
const TEMPLATE: &str =
    "{{- if .Values.enabled }}\nkind: CustomResourceDefinition\nmetadata:\n  name: {{ .Values.name }}\n{{- end }}\n";

/// The same documents, saved in each way, with the file name that goes with it.
fn spellings(yaml: &str) -> Vec<(&'static str, String)> {
    let documents = parse_yaml(yaml);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": documents});
    let json = if let [only] = &documents[..] { only } else { &list };
    vec![
        ("crlf.yaml", yaml.replace('\n', "\r\n")),
        ("bom.yaml", format!("{BYTE_ORDER_MARK}{yaml}")),
        ("short.yml", yaml.into()),
        ("pretty.json", format!("{json:#}")),
        ("notepad.json", format!("{BYTE_ORDER_MARK}{json:#}").replace('\n', "\r\n")),
        ("list.yaml", serde_saphyr::to_string(&list).unwrap()),
        ("comments.yaml", format!("# Saved by hand.\n---\n---\n# Nothing here.\n---\n{yaml}---\n")),
    ]
}

#[test]
fn files_give_the_same_result_however_they_were_saved() {
    let (cluster, samples) = (Cluster::start(), Releases::samples());
    cluster.sync(&samples, &["--to", "1.6.0"]).succeeds();
    let expected = cluster.plan_json(&samples, &["--to", "1.9.0"]);
    assert_eq!(expected["outcome"], "changes");
    let assert_same = |plan: Value, what: &str| assert_eq!(plan["crds"], expected["crds"], "for {what}: {plan}");

    for (name, contents) in spellings(&manifest_of(&samples, "1.9.0")) {
        let source = samples.only(&["1.6.0"]);
        source.write(&format!("1.9.0/crds/{name}"), contents);
        assert_same(cluster.plan_json(&source, &["--to", "1.9.0"]), name);
    }
    let source = samples.only(&["1.6.0"]);
    source.write("v1.9.0/crds/all.yaml", manifest_of(&samples, "1.9.0"));
    assert_same(cluster.plan_json(&source, &["--to", "1.9.0"]), "a folder with a v");
    assert_same(cluster.plan_json(&samples, &["--to", "v1.9.0"]), "--to with a v");

    for (name, contents) in spellings(&spec_with("version: 1.9.0")) {
        assert_same(cluster.plan_json(&samples, &["-f", &cluster.file(name, contents)]), name);
    }
    let piped = cluster.cli("plan", &samples).args(&["-f", "-", "-o", "json"]).stdin(&spec_with("version: v1.9.0"));
    assert_same(piped.output().json(), "standard input");

    cluster.no_crd_changes(|| mistakes_are_named_with_their_file(&cluster, &samples));
    a_file_of_one_and_a_half_megabytes_works(&cluster);
}

fn spec_with(field: &str) -> String {
    format!(
        "apiVersion: karpenter-crd-operator.dev/v1alpha1\nkind: CRDSync\nmetadata:\n  name: karpenter\nspec:\n  {field}\n"
    )
}

fn mistakes_are_named_with_their_file(cluster: &Cluster, samples: &Releases) {
    for (contents, cause) in [
        (spec_with("verison: 1.9.0"), &["verison"][..]),
        (spec_with("helm: {releaseNmae: crds}"), &["releaseNmae"]),
        (spec_with("version: 1.10"), &["version", "number"]),
        (HTML.into(), &["HTML"]),
        (TEMPLATE.into(), &["template"]),
    ] {
        cluster
            .sync(samples, &["-f", &cluster.file("mine.yaml", contents)])
            .exits(2)
            .mentions(&["mine.yaml"])
            .mentions(cause);
    }
    for (contents, cause) in [(HTML, "HTML"), (TEMPLATE, "template"), ("a: [1, 2\nb: }\n", "line")] {
        let source = samples.only(&["1.9.0"]);
        source.write("1.9.0/crds/saved.yaml", contents);
        cluster.sync(&source, &["--to", "1.9.0"]).exits(1).mentions(&["saved.yaml", cause]);
    }
}

fn a_file_of_one_and_a_half_megabytes_works(cluster: &Cluster) {
    // As in real CRDs of this size, much of the file is indentation: etcd takes no more than 1.5 MiB.
    let with_fields = |count: usize| {
        let field = |index| {
            (
                format!("field{index}"),
                json!({"type": "string", "description": "Says what it is for. ".repeat(4).trim()}),
            )
        };
        let nested =
            (0..6).fold(object_of((0..count).map(field).collect()), |inner, _| object_of(json!({"spec": inner})));
        widget_crd(&["v1"], json!({"spec": nested}))
    };
    let releases = widget_releases(&[with_fields(6_000), with_fields(6_001)]);
    assert!(releases.crd_files("1.0.0")[0].metadata().unwrap().len() >= 1_500_000);
    for version in ["1.0.0", "2.0.0"] {
        cluster.for_widgets("sync", &releases, version).output().succeeds();
    }
    assert_eq!(cluster.has_crd(&with_fields(6_001)), Ok(()));
}
