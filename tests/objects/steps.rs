//! Steps that these stories share.

use support::*;

/// `sync` for the add-on, with its controller at that version.
pub fn sync_widgets(cluster: &Cluster, releases: &Releases, version: &str, args: &[&str]) -> Outcome {
    cluster.for_widgets("sync", releases, version).args(args).output()
}

/// Begins a story: only the CRD of the add-on's release 1.0.0 is installed, and these objects exist.
pub fn begin_with(cluster: &Cluster, crds: &[Value], widgets: &[Value]) -> Releases {
    let releases = widget_releases(crds);
    cluster.remove_crds();
    sync_widgets(cluster, &releases, "1.0.0", &[]).succeeds();
    cluster.create_all(widgets);
    releases
}

/// Release 1.0.0 stores v1alpha1, 2.0.0 stores v1, and 3.0.0 drops v1alpha1.
pub fn moving_to_v1() -> [Value; 3] {
    [&["v1alpha1"][..], &["v1alpha1", "v1"], &["v1"]].map(|versions| widget_crd_with(versions, &["image"]))
}

pub fn widget_name(index: usize) -> String {
    format!("w{index:03}")
}

pub fn widgets(version: &str, count: usize) -> Vec<Value> {
    (0..count).map(|index| widget(version, &widget_name(index), json!({"image": "web"}))).collect()
}

/// A CRD whose versions each have a `spec` with these string fields. The last version is the stored one.
pub fn crd_of(versions: &[(&str, &[&str])]) -> Value {
    let mut crd = widget_crd_with(&versions.iter().map(|(name, _)| *name).collect::<Vec<_>>(), &[]);
    for (index, (name, fields)) in versions.iter().enumerate() {
        crd["spec"]["versions"][index]["schema"] =
            widget_crd_with(&[name], fields)["spec"]["versions"][0]["schema"].take();
    }
    crd
}

/// One object, as etcd holds it.
#[track_caller]
pub fn stored(cluster: &Cluster, crd: &str, name: &str) -> Value {
    cluster.stored(crd).into_iter().find(|object| name_of(object) == name).expect("etcd holds the object")
}

/// A write that names no field of the spec.
#[track_caller]
pub fn touch(api: &Api, object: &Value) {
    api.patch(&path_of(object), &json!({"metadata": {"labels": {"touched": fastrand::u32(..).to_string()}}}));
}

/// What a person does who reads the API server's complaint about `status.storedVersions`.
pub fn trim_by_hand(cluster: &Cluster, crd: &str, version: &str) {
    cluster.patch(&format!("{}/status", crd_path(crd)), &json!({"status": {"storedVersions": [version]}}));
}

/// Puts a release's specs in place of the installed ones, with none of our checks.
pub fn replace_crds(cluster: &Cluster, releases: &Releases, version: &str) {
    for crd in releases.crds(version) {
        let patch = json!([{"op": "replace", "path": "/spec", "value": crd["spec"]}]);
        cluster.patch(&format!("{}?fieldManager=helm", path_of(&crd)), &patch);
    }
}

/// The text from `start` up to `end`, such as a command in a message.
#[track_caller]
pub fn quoted<'a>(message: &'a str, start: &str, end: &str) -> &'a str {
    let rest = &message[message.find(start).unwrap_or_else(|| panic!("no {start:?} in:\n{message}"))..];
    rest.split(end).next().unwrap()
}

/// Runs a message's kubectl command as a person would, in a shell.
#[track_caller]
pub fn run_in_shell(cluster: &Cluster, command: &str) {
    let tools = kubernetes_tool("kubectl");
    let path = format!("{}:/usr/bin:/bin", tools.parent().unwrap().display());
    Outcome::of(cluster.command("sh").env("PATH", path).args(["-c", command])).succeeds();
}
