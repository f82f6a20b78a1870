//! For generated schemas and objects, the loss check says exactly what the real API server prunes.

use fastrand::Rng;
use karpenter_crd_operator::model::crd::prune::{Narrowing, StatusValues};
use support::*;

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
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
    match random.u8(..if depth == 0 { 3 } else { 11 }) {
        0 => json!({"type": "string"}),
        1 => json!({"x-kubernetes-int-or-string": true}),
        2 => json!({PRESERVE: true}),
        3 => json!({"type": "array", "items": schema(random, depth - 1)}),
        4 => json!({"type": "array", PRESERVE: true, "items": schema(random, depth - 1)}),
        5 => json!({"type": "object", "additionalProperties": schema(random, depth - 1)}),
        6 => json!({"type": "object", "additionalProperties": true}),
        7 => json!({"type": "object", PRESERVE: true, "properties": properties(random)}),
        _ => object_of(properties(random)),
    }
}

/// The same schema with a few places replaced, as between two releases.
fn mutated(random: &mut Rng, old: &Value) -> Value {
    if random.u8(..6) == 0 {
        return schema(random, 2);
    }
    let mut new = old.clone();
    for key in ["items", "additionalProperties"].into_iter().filter(|key| old[key].is_object()) {
        new[key] = mutated(random, &old[key]);
    }
    if let Some(properties) = old["properties"].as_object() {
        new["properties"] =
            most_of(random, properties.keys().map(String::as_str), |random, key| mutated(random, &properties[key]));
    }
    new
}

/// A value that the schema accepts, with fields that it may not know.
fn value(random: &mut Rng, schema: &Value, depth: u32) -> Value {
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

fn missing(before: &Value, after: &Value, path: &str) -> Vec<String> {
    let fields = before.as_object().into_iter().flatten().flat_map(|(key, child)| match after.get(key) {
        Some(kept) => missing(child, kept, &format!("{path}.{key}")),
        None => vec![format!("{path}.{key}")],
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
        let new: Value =
            old.as_object().unwrap().iter().map(|(case, old)| (case.clone(), mutated(&mut random, old))).collect();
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
        install(&new, format!("new{round}"));
        for before in stored {
            let after = cluster.get(&path_of(&before));
            for (case, held) in before["spec"].as_object().unwrap() {
                let pruned = missing(held, &after["spec"][case], "spec");
                let [from, to] = [&old, &new].map(|cases| object_of(json!({"spec": cases[case]})));
                let narrowing = Narrowing::between(from.clone(), to.clone(), StatusValues::Count);
                let predicted = narrowing.map(|narrowing| {
                    narrowing.losses(&json!({"spec": held})).iter().map(ToString::to_string).collect::<Vec<_>>()
                });
                (losses, spared_scans) = (losses + pruned.len(), spared_scans + usize::from(predicted.is_none()));
                assert_eq!(predicted.unwrap_or_default(), pruned, "from {from}\nto {to}\nwith {held}");
            }
            cluster.delete(&path_of(&before));
        }
    }
    assert!(
        losses > 100 && spared_scans > 100,
        "the cases are one-sided: {losses} losses, {spared_scans} without a scan"
    );
}
