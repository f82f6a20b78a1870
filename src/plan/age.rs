//! Whether an installed CRD is older or newer than the wanted release's.
//!
//! Our own records are asked first, then the content, and only then the source, whose pulls may be rationed.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::other_releases::{self, Match};
use super::{Need, Origin, Snapshot, State, karpenter, ownership};
use crate::model::crd::content::Signs;
use crate::model::crd::{Definition, Installed, managed_fields};
use crate::model::finding::Finding;

/// The field managers of a person's own edits.
const BY_HAND: [&str; 2] = ["kubectl-edit", "kubectl-patch"];
/// How the field managers begin of tools that write a release, one CRD after the other.
const INSTALLERS: [&str; 4] = ["helm", "argocd", "kustomize-controller", "kubectl"];
/// How long such a tool is given to write its next CRD.
const BETWEEN_WRITES: Duration = Duration::from_secs(1);

/// An installed CRD that the sync manages, and the release's form of it.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub live: &'a Rc<Installed>,
    pub wanted: &'a Arc<Definition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Age {
    Same,
    Older,
    Newer,
    /// A step that we wrote on the way to the wanted release.
    Unfinished,
    /// Changed by hand.
    Edited,
    /// Nothing tells. The running controller's need wins, under the strictest loss check.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Judgement {
    pub age: Age,
    /// For the log.
    pub because: String,
    /// Set when the age is unknown only because the source is down, and it is better to wait for it.
    pub doubt: Option<Finding>,
}

fn judged(age: Age, because: impl Into<String>) -> Judgement {
    Judgement { age, because: because.into(), doubt: None }
}

/// One judgement for each pair.
pub fn judge(snapshot: &Snapshot, pairs: &[Pair<'_>]) -> Result<Vec<Judgement>, Need> {
    let recorded: Vec<_> = pairs.iter().map(|pair| by_records(snapshot, *pair)).collect();
    let open: Vec<_> =
        pairs.iter().zip(&recorded).filter(|(_, known)| known.is_none()).map(|(pair, _)| *pair).collect();
    let (edited, unexplained): (Vec<_>, Vec<_>) = open.iter().partition(|pair| is_hand_edit(snapshot, **pair));
    let has_newer = recorded.iter().flatten().any(|known| known.age == Age::Newer);
    let of_set = by_content_or_source(snapshot, &unexplained, has_newer)?;
    let set_is_newer = has_newer || of_set.age == Age::Newer;

    let judge_one = |(pair, recorded): (&Pair<'_>, Option<Judgement>)| match recorded {
        Some(recorded) => recorded,
        None if !edited.iter().any(|edited| Rc::ptr_eq(edited.live, pair.live)) => of_set.clone(),
        // Helm 3 leaves our annotation on a CRD that it upgrades, so the edit may be of a newer CRD after all.
        None if set_is_newer && Signs::between(&pair.live.def, pair.wanted) == Signs::NEWER => {
            judged(Age::Newer, "it was edited by hand, and has more than the release, like the rest of the set")
        }
        None => judged(Age::Edited, "its field manager shows an edit by hand"),
    };
    Ok(pairs.iter().zip(recorded).map(judge_one).collect())
}

fn by_records(snapshot: &Snapshot, Pair { live, wanted }: Pair<'_>) -> Option<Judgement> {
    if snapshot.origin == Origin::Cluster && was_ahead(snapshot, live) {
        return Some(judged(Age::Newer, "the status found it ahead, and it has not changed since"));
    }
    if live.def.digest == wanted.digest {
        return Some(judged(Age::Same, "its spec is the release's"));
    }
    let Some(release) = snapshot.known_release(live) else {
        let newer =
            snapshot.last_applied(live).filter(|applied| applied.release > *snapshot.target() && by_hand(live))?;
        return Some(judged(Age::Newer, format!("it is a hand edit of what we wrote for {}", newer.release)));
    };
    let age = match release.cmp(snapshot.target()) {
        std::cmp::Ordering::Less => Age::Older,
        std::cmp::Ordering::Greater => Age::Newer,
        std::cmp::Ordering::Equal if live.is_unfinished() => Age::Unfinished,
        // A chart may change without a new version, and then only its content tells which form is the later.
        std::cmp::Ordering::Equal if snapshot.chart().is_some() => return None,
        std::cmp::Ordering::Equal => Age::Unknown,
    };
    Some(judged(age, format!("our records have it as of release {release}")))
}

/// A status that was in doubt says nothing.
fn was_ahead(snapshot: &Snapshot, live: &Installed) -> bool {
    let was_ready = snapshot.status.condition("Ready").is_some_and(|ready| ready.status == "True");
    (was_ready || snapshot.origin == Origin::Cluster)
        && snapshot.reported(live).is_some_and(|reported| reported.state == State::Ahead.to_string())
}

fn by_hand(live: &Installed) -> bool {
    managed_fields::spec_writers(live).any(|manager| BY_HAND.contains(&manager))
}

fn by_installer(live: &Installed) -> bool {
    let is_installer = |manager: &str| INSTALLERS.iter().any(|name| manager.starts_with(name));
    !by_hand(live)
        && managed_fields::schema_holders(live).filter_map(|entry| entry.manager.as_deref()).any(is_installer)
}

/// Without a record of what was edited, it may have been a newer release's CRD, so one that has more stays.
fn is_hand_edit(snapshot: &Snapshot, pair: Pair<'_>) -> bool {
    let has_record = pair.live.last_applied().is_some() || was_in_place(snapshot, pair);
    by_hand(pair.live) && (has_record || Signs::between(&pair.live.def, pair.wanted) == Signs::default())
}

/// Whether this CRD has been the wanted release's before.
fn was_in_place(snapshot: &Snapshot, Pair { live, wanted }: Pair<'_>) -> bool {
    let reported = snapshot.status.crd_states.iter().filter_map(|crd| crd.digest.clone());
    live.last_applied().map(|applied| applied.digest).into_iter().chain(reported).any(|digest| digest == wanted.digest)
}

/// One judgement for all CRDs that no record explains, since a release that changes only the rules of one CRD
/// usually adds a field to another.
fn by_content_or_source(snapshot: &Snapshot, pairs: &[Pair<'_>], has_newer: bool) -> Result<Judgement, Need> {
    if pairs.is_empty() {
        return Ok(judged(Age::Same, ""));
    }
    let signs = pairs.iter().map(|pair| Signs::between(&pair.live.def, pair.wanted)).fold(Signs::default(), Signs::and);
    let signs = if signs == Signs::default() && !has_newer { by_missing_crds(snapshot) } else { signs };
    let installed: Vec<_> = pairs.iter().map(|pair| &**pair.live).collect();
    // Karpenter's releases are known never to drop a field without adding another. Other add-ons do.
    if signs == Signs::NEWER && !snapshot.is_karpenter() {
        match other_releases::earlier_release_of(snapshot, &installed)? {
            Match::Release(release) => {
                let because = format!("it has more than the release, but is as in the earlier release {release}");
                return Ok(judged(Age::Older, because));
            }
            Match::Unreachable(finding) if !installed.iter().all(|live| was_ahead(snapshot, live)) => {
                let because = "it has more than the release, and the source does not tell whether an earlier one had";
                return Ok(Judgement { doubt: Some(finding), ..judged(Age::Newer, because) });
            }
            Match::Unreachable(_) | Match::None => {}
        }
    }
    if !karpenter::content_misleads(snapshot) {
        match signs {
            Signs::OLDER => return Ok(judged(Age::Older, "the release has something that the installed CRDs lack")),
            Signs::NEWER => return Ok(judged(Age::Newer, "the installed CRDs have something that the release lacks")),
            _ => {}
        }
    }

    let was_in_place = pairs.iter().any(|pair| was_in_place(snapshot, *pair));
    let unreachable = match other_releases::release_of(snapshot, &installed, was_in_place)? {
        Match::Release(release) => {
            let age = if release > *snapshot.target() { Age::Newer } else { Age::Older };
            return Ok(judged(age, format!("it is as in the source's release {release}")));
        }
        Match::None => None,
        Match::Unreachable(finding) => Some(finding),
    };
    // Helm writes one CRD at a time, so a set that it is upgrading is mixed for a moment.
    let mut written = installed.into_iter().filter(|live| by_installer(live)).peekable();
    let doubt = if was_in_place && written.peek().is_some() { unreachable } else { None };
    if written.any(|live| live.versions_age(snapshot.now) < BETWEEN_WRITES) {
        return Err(Need::AnotherLook);
    }
    Ok(Judgement { doubt, ..judged(Age::Unknown, "neither our records, its content nor the source tell its release") })
}

/// The weakest sign, since a CRD may also have been deleted by hand, or left behind by a rollback.
fn by_missing_crds(snapshot: &Snapshot) -> Signs {
    let mut shipped = snapshot.release.crds.keys().filter(|name| ownership::is_ours(snapshot, name));
    let is_extra =
        |name: &String| !snapshot.release.crds.contains_key(name) && karpenter::may_be_of_later_release(snapshot, name);
    Signs {
        older: shipped.any(|name| !snapshot.installed.contains_key(name)),
        // Our annotation on it shows that it is of a release which we have since left.
        newer: snapshot.owned().any(|live| is_extra(&live.def.name) && live.last_applied().is_none()),
    }
}
