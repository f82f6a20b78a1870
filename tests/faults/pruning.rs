//! Generated schemas and objects: the loss check says exactly what the real API server prunes, and a `sync` that
//! succeeds costs no value but those that it names.

use std::collections::BTreeSet;

use fastrand::Rng;
use karpenter_crd_operator::model::crd::prune::{Narrowing, StatusValues};
use support::*;

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const KEYS: [&str; 4] = ["a", "b", "kind", "metadata"];
/// Each case is one field of the spec, so that one CRD write tries many.
const CASES_PER_CRD: usize = 40;

/// An object with about three in four of the keys.
fn most_of<'a>(
    random: &mut Rng,
    keys: impl IntoIterator<Item = &'a str>,
    mut make: impl FnMut(&mut Rng, &str) -> Value,
) -> Value {
    let chosen: Vec<_> = keys.into_iter().filter(|_| random.u8(..4) > 0).collect();
    chosen.into_iter().map(|key| (key, make(random, key))).collect()
}

fn schema(random: &mut Rng, depth: u32) -> Value {
    let properties = |random: &mut Rng| most_of(random, KEYS, |random, _| schema(random, depth - 1));
    let mut schema = match random.u8(..if depth == 0 { 3 } else { 12 }) {
        0 => json!({"type": "string"}),
        1 => json!({"x-kubernetes-int-or-string": true}),
        2 => json!({PRESERVE: true}),
        3 => json!({"type": "array", "items": schema(random, depth - 1)}),
        4 => json!({"type": "array", PRESERVE: true, "items": schema(random, depth - 1)}),
        5 => json!({"type": "object", "additionalProperties": schema(random, depth - 1)}),
        6 => json!({"type": "object", "additionalProperties": true}),
        7 => json!({"type": "object", PRESERVE: true, "properties": properties(random)}),
        8 => json!({"type": "object", PRESERVE: true}),
        _ => object_of(properties(random)),
    };
    for _ in 0..2 {
        toggle_a_marker(random, &mut schema);
    }
    schema
}

fn may_embed(schema: &Value) -> bool {
    schema["type"] == "object" && schema[PRESERVE] == true && schema["properties"].is_null()
}

/// Sets or removes `nullable`, a default or the mark of an embedded resource, where the API server allows that.
fn toggle_a_marker(random: &mut Rng, schema: &mut Value) {
    let (key, value) = match random.u8(..3) {
        0 => ("nullable", json!(true)),
        1 if schema["type"] == "string" => ("default", json!("default")),
        _ if may_embed(schema) => (EMBEDDED, json!(true)),
        _ => return,
    };
    if take(schema, &format!("/{key}")).is_none() {
        schema[key] = value;
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Types {
    MayChange,
    /// So that most objects stay valid, and can be written afterwards.
    Stay,
}

/// The same schema with a few places changed, as between two releases.
fn mutated(random: &mut Rng, old: &Value, types: Types) -> Value {
    if types == Types::MayChange && random.u8(..6) == 0 {
        return schema(random, 2);
    }
    let mut new = old.clone();
    if random.u8(..3) == 0 {
        toggle_a_marker(random, &mut new);
    }
    for key in ["items", "additionalProperties"].into_iter().filter(|key| old[key].is_object()) {
        new[key] = mutated(random, &old[key], types);
    }
    if let Some(properties) = old["properties"].as_object() {
        new["properties"] = most_of(random, properties.keys().map(String::as_str), |random, key| {
            mutated(random, &properties[key], types)
        });
    }
    new
}

/// A value that the schema accepts, with fields that it may not know.
fn value(random: &mut Rng, schema: &Value, depth: u32) -> Value {
    if schema["nullable"] == true && random.u8(..3) == 0 {
        return Value::Null;
    }
    if may_embed(schema) {
        let metadata = most_of(random, ["name", "namespace", "unknown"], |_, _| "x".into());
        return json!({"apiVersion": "v1", "kind": "Part", "metadata": metadata, "a": "x"});
    }
    let free = if schema["x-kubernetes-int-or-string"] == true || depth == 0 {
        "string"
    } else {
        random.choice(["string", "object", "object", "array"]).unwrap()
    };
    let depth = depth.saturating_sub(1);
    match schema["type"].as_str().unwrap_or(free) {
        "array" => (0..random.usize(1..3)).map(|_| value(random, &schema["items"], depth)).collect(),
        "object" => {
            let of = |key: &str| schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
            most_of(random, KEYS, |random, key| value(random, of(key), depth))
        }
        _ => "x".into(),
    }
}

/// The paths of the values that have gone or changed.
///
/// A default does not count. The server fills it in by itself, so no user can remove it, and it comes back with its field.
fn missing(before: &Value, after: &Value, path: &str) -> Vec<String> {
    if !before.is_object() && !before.is_array() && before != after {
        return vec![path.into()];
    }
    let fields = before.as_object().into_iter().flatten().flat_map(|(key, child)| {
        let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        match after.get(key) {
            Some(kept) => missing(child, kept, &path),
            None if child == "default" => Vec::new(),
            None => vec![path],
        }
    });
    let elements =
        items(before).iter().enumerate().flat_map(|(at, child)| missing(child, &after[at], &format!("{path}[{at}]")));
    fields.chain(elements).collect()
}

#[test]
fn the_loss_check_agrees_with_the_api_server() {
    let (cluster, mut random) = (Cluster::start(), crate::seeded());
    let create = |object: &Value, query: &str| {
        let path = format!("{}?{query}", collection_of(object));
        cluster.request(reqwest::Method::POST, &path, ("content-type", "application/json"), Some(object))
    };
    let (mut losses, mut spared_scans) = (0, 0);
    for round in 0..crate::setting("PRUNING_ROUNDS", 10) {
        let old: Value = (0..CASES_PER_CRD).map(|case| (format!("case{case}"), schema(&mut random, 3))).collect();
        let mut new: Value = old
            .as_object()
            .unwrap()
            .iter()
            .map(|(case, old)| (case.clone(), mutated(&mut random, old, Types::MayChange)))
            .collect();
        // A default that names the schema shows when the server has begun to use it.
        let install = |cases: &Value, mark: String| {
            let properties = json!({"spec": object_of(cases.clone()), "mark": {"type": "string", "default": mark}});
            cluster.apply(&widget_crd(&["v1"], properties), "tester");
            let probe = widget("v1", "probe", json!({}));
            eventually("the schema is in use", || {
                create(&probe, "dryRun=All").is_ok_and(|created| created["mark"] == mark)
            });
        };
        install(&old, format!("old{round}"));
        let stored: Vec<Value> = (0..3)
            .map(|index| {
                let spec = old
                    .as_object()
                    .unwrap()
                    .iter()
                    .map(|(case, schema)| (case.clone(), value(&mut random, schema, 4)))
                    .collect();
                create(&widget("v1", &format!("w{round}-{index}"), spec), "fieldValidation=Ignore").unwrap()
            })
            .collect();
        let narrowing = |case: &str, new: &Value| {
            let [from, to] = [&old, new].map(|cases| object_of(json!({"spec": cases[case]})));
            Narrowing::between(from, to, StatusValues::Count)
        };
        // One object that cannot be read would hide every case. If the check misses one, the read below fails.
        for (case, held) in stored.iter().flat_map(|object| object["spec"].as_object().unwrap()) {
            if let Some(narrowing) = narrowing(case, &new)
                && narrowing.losses(&json!({"spec": held})).iter().any(|lost| narrowing.breaks_reading(lost))
            {
                new[case] = old[case].clone();
            }
        }
        install(&new, format!("new{round}"));
        for before in stored {
            let after = cluster.get(&path_of(&before));
            for (case, held) in before["spec"].as_object().unwrap() {
                let read = after["spec"].get(case).map_or(json!({}), |read| json!({"spec": read}));
                let pruned = missing(&json!({"spec": held}), &read, "");
                let (from, to) = (&old[case], &new[case]);
                let predicted = narrowing(case, &new).map(|narrowing| {
                    narrowing.losses(&json!({"spec": held})).iter().map(ToString::to_string).collect::<Vec<_>>()
                });
                (losses, spared_scans) = (losses + pruned.len(), spared_scans + usize::from(predicted.is_none()));
                assert_eq!(
                    BTreeSet::from_iter(predicted.unwrap_or_default()),
                    BTreeSet::from_iter(pruned),
                    "from {from}\nto {to}\nwith {held}"
                );
            }
            cluster.delete(&path_of(&before));
        }
    }
    assert!(
        losses > 100 && spared_scans > 100,
        "the cases are one-sided: {losses} losses, {spared_scans} without a scan"
    );
}

/// A CRD from the schemas of each version's cases. The last version is the stored one.
fn crd_of(versions: &[(&str, Value)]) -> Value {
    let mut crd = widget_crd(&versions.iter().map(|(name, _)| *name).collect::<Vec<_>>(), json!({}));
    for (index, (_, cases)) in versions.iter().enumerate() {
        crd["spec"]["versions"][index]["schema"]["openAPIV3Schema"] =
            object_of(json!({"spec": object_of(cases.clone())}));
    }
    crd
}

fn for_each_case(cases: &Value, mut make: impl FnMut(&Value) -> Value) -> Value {
    cases.as_object().unwrap().iter().map(|(case, schema)| (case.clone(), make(schema))).collect()
}

/// The next release: it keeps, adds or drops versions, stores any of them, and changes each in its own way.
fn next_versions(random: &mut Rng, cases: &Value) -> Vec<(&'static str, Value)> {
    let choices = [&["v1beta1", "v1"][..], &["v1beta1", "v1", "v2"], &["v1", "v2"], &["v2"]];
    let mut names = random.choice(choices).unwrap().to_vec();
    random.shuffle(&mut names);
    let mut changed = |old: &Value| if random.u8(..4) == 0 { mutated(random, old, Types::Stay) } else { old.clone() };
    names.into_iter().map(|name| (name, for_each_case(cases, &mut changed))).collect()
}

/// The lost values that `sync` did not name. A message lists a few paths, and counts the rest.
fn unnamed(output: &str, object: &str, lost: Vec<String>) -> Vec<String> {
    let is_about_loss = |line: &&str| line.contains("(LossAccepted)") || line.contains("(ValueAtRisk)");
    let lines: Vec<_> = output.lines().filter(is_about_loss).filter(|line| line.contains(object)).collect();
    let words: Vec<_> = lines.iter().flat_map(|line| line.split([' ', ','])).collect();
    let is_named = |path: &String| {
        words
            .iter()
            .filter(|word| word.starts_with("spec."))
            .filter_map(|word| path.strip_prefix(word))
            .any(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    let counted: usize =
        words.windows(2).filter(|pair| pair[1] == "more").map(|pair| pair[0].parse::<usize>().unwrap()).sum();
    lost.into_iter().filter(|path| !is_named(path)).skip(counted).collect()
}

#[test]
fn a_sync_that_succeeds_costs_no_value_but_those_that_it_names() {
    let (cluster, mut random) = (Cluster::start(), crate::seeded());
    let (mut losses, mut writes) = (0, 0);
    for round in 0..crate::setting("PRUNING_ROUNDS", 10) {
        let cases: Value = (0..8).map(|case| (format!("case{case}"), schema(&mut random, 2))).collect();
        let next = next_versions(&mut random, &cases);
        let mut first = [("v1beta1", cases.clone()), ("v1", cases.clone())];
        random.shuffle(&mut first);
        let releases = widget_releases(&[crd_of(&first), crd_of(&next)]);
        let sync = |version, args: &[&str]| cluster.for_widgets("sync", &releases, version).args(args).output();
        cluster.remove_crds();
        sync("1.0.0", &[]).succeeds();
        let spec = |random: &mut Rng| for_each_case(&cases, |schema| value(random, schema, 3));
        cluster
            .create_all(&(0..4).map(|index| widget("v1", &format!("w{index}"), spec(&mut random))).collect::<Vec<_>>());
        let before = cluster.stored(WIDGETS);

        // Each block is answered with the entries that its message offers.
        let (mut outcome, mut output, mut entries) = (sync("2.0.0", &[]), String::new(), Vec::new());
        while outcome.code == Some(3) && outcome.entries_to_accept().iter().any(|entry| !entries.contains(entry)) {
            entries.extend(outcome.entries_to_accept());
            output += &outcome.text();
            outcome = sync("2.0.0", &["--accept-loss", &entries.join(",")]);
        }
        output += &outcome.text();
        if outcome.code != Some(0) {
            outcome.exits(3).mentions(&["is not valid"]);
            assert_eq!(cluster.stored(WIDGETS), before);
            continue;
        }

        for (version, _) in &next {
            for object in &before {
                let label = json!({"metadata": {"labels": {"through": version}}});
                let path = path_of(&widget(version, name_of(object), json!({})));
                // An object that a version finds invalid cannot be written through it, and so loses nothing.
                match cluster.try_patch(&path, &label) {
                    Ok(_) => writes += 1,
                    Err(refusal) => assert_eq!(refusal.code, 422, "{refusal}"),
                }
            }
        }
        let after = cluster.stored(WIDGETS);
        assert_eq!(after.len(), before.len());
        for (before, after) in before.iter().zip(after) {
            let lost = missing(&before["spec"], &after["spec"], "spec");
            losses += lost.len();
            let unnamed = unnamed(&output, name_of(before), lost);
            assert_eq!(
                unnamed,
                [""; 0],
                "round {round}: {output}\nfrom {}\nto {}\nwith {before}",
                json!(first),
                json!(next)
            );
        }
    }
    println!("{losses} named losses in {writes} writes");
    assert!(losses > 0 && writes > 0, "the cases are one-sided: {losses} losses in {writes} writes");
}
