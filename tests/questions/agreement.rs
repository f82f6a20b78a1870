//! The plan with no cluster against a real API server's dry run, on seeded mutations of upstream's examples.

use fastrand::Rng;
use support::*;

const MUTANTS: usize = 500;

/// The JSON pointer of every value below `at`.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, child)| (key.replace('/', "~1"), child)).collect(),
        _ => items(value).iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
    };
    let below = children.into_iter().flat_map(|(key, child)| pointers(child, &format!("{at}/{key}")));
    [at.to_owned()].into_iter().chain(below).collect()
}

fn mutate(object: &mut Value, donors: &[Value], rng: &mut Rng) {
    let pointer = rng.choice(pointers(&object["spec"], "/spec")).unwrap();
    let strings =
        ["", "Never", "1h", "-5m", "Exists", "Gt", "kubernetes.io/hostname", "karpenter.sh/nodepool", "10%", "a b"];
    let scalars = [json!(0), json!(-1), json!(101), json!(1.5), json!(true), json!(null), json!([]), json!({})];
    let Some(value) = object.pointer_mut(&pointer) else { return };
    match (rng.u8(..7), value) {
        (0 | 1, Value::Object(fields)) => drop(fields.insert(format!("stray{}", rng.u8(..)), "x".into())),
        (0, Value::Array(list)) => list.extend(list.first().cloned()),
        (1 | 2, value) => *value = rng.choice(strings).unwrap().into(),
        (3, value) => *value = rng.choice(scalars).unwrap(),
        // What another example has in the same place, which is often valid.
        (4 | 5, value) => {
            let donor = rng.choice(Vec::from_iter(donors.iter().filter_map(|donor| donor.pointer(&pointer))));
            *value = merged(value.take(), donor.cloned().unwrap_or_default());
        }
        _ => drop(take(object, &pointer)),
    }
}

/// The paths of what was sent and did not come back, as messages spell them. A null says nothing, so none counts.
fn dropped(sent: &Value, kept: &Value, at: &str) -> Vec<String> {
    match sent {
        Value::Object(fields) => (fields.iter().filter(|(_, value)| !value.is_null()))
            .flat_map(|(key, value)| match kept.get(key) {
                Some(kept) => dropped(value, kept, &format!("{at}.{key}")),
                None => vec![format!("{at}.{key}")],
            })
            .collect(),
        _ => (items(sent).iter().enumerate())
            .flat_map(|(index, item)| dropped(item, &kept[index], &format!("{at}[{index}]")))
            .collect(),
    }
}

/// Whether the object is refused, and if not, what is dropped.
fn by_server(cluster: &Cluster, object: &Value) -> Result<Vec<String>, String> {
    let path = format!("{}?dryRun=All&fieldValidation=Ignore", collection_of(object));
    let answer = eventually("the API server answers", || {
        match cluster.request(reqwest::Method::POST, &path, ("content-type", "application/json"), Some(object)) {
            Err(refusal) if ![400, 422].contains(&refusal.code) => Err(refusal),
            answer => Ok(answer),
        }
    });
    answer.map(|kept| dropped(&object["spec"], &kept["spec"], "spec")).map_err(|refusal| refusal.message)
}

fn by_plan(plan: &Value, object: &Value) -> Result<Vec<String>, String> {
    let name = format!("\"{}\"", name_of(object));
    let about = |reason: &str| {
        let mut blockers = items(&plan["blockers"]).iter();
        blockers
            .find(|it| it["reason"] == reason && text(&it["object"]).ends_with(&name))
            .map(|it| text(&it["message"]))
    };
    if let Some(refusal) = about("ManifestRefused") {
        return Err(refusal.into());
    }
    let paths = about("ManifestFieldDropped").and_then(|message| message.split_once(" sets ")?.1.split_once(", which"));
    Ok(paths.into_iter().flat_map(|(paths, _)| paths.split(", ")).map(String::from).collect())
}

#[test]
fn the_plan_and_the_api_server_refuse_and_drop_the_same() {
    let Some(releases) = Releases::aws() else { return };
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let (cluster, mut rng) = (Cluster::start(), Rng::with_seed(seed));
    for (examples, version) in [("0.37.0", "0.37.0"), ("1.0.14", "1.3.0"), ("1.14.1", "1.14.1")] {
        let mut examples = releases.examples(examples);
        examples.retain(|object| text(&object["apiVersion"]).starts_with("karpenter."));
        let mutant = |index| {
            let mut object = rng.choice(&examples).unwrap().clone();
            (0..rng.u8(1..3)).for_each(|_| mutate(&mut object, &examples, &mut rng));
            object["metadata"]["name"] = format!("mutant-{index}").into();
            object
        };
        let mutants: Vec<_> = (0..MUTANTS).map(mutant).collect();
        let file = cluster.file("mutants.json", json!({"kind": "List", "items": mutants}).to_string());
        let plan = offline_plan(&releases, [version, version], &["--objects", &file, "-o", "json"]).exits(3).json();

        cluster.remove_crds();
        cluster.install_crds(&releases, version);
        let (mut differences, mut verdicts) = (Vec::new(), [0; 3]);
        for object in &mutants {
            let (real, ours) = (by_server(&cluster, object), by_plan(&plan, object));
            verdicts[real.as_ref().map_or(2, |dropped| usize::from(!dropped.is_empty()))] += 1;
            if real.as_ref().ok() != ours.as_ref().ok() {
                differences.push(format!("server: {real:?}\nplan: {ours:?}\n{}", object["spec"]));
            }
        }
        assert!(differences.is_empty(), "seed {seed}, release {version}:\n{}", differences.join("\n\n"));
        assert!(verdicts.iter().all(|count| *count > MUTANTS / 20), "kept, pruned and refused: {verdicts:?}");
    }
}
