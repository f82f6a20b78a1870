//! One vocabulary for errors, blockers and warnings: a reason code, a cause and a next step.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rights::Right;
use super::version::Version;

pub type Result<T, E = Finding> = std::result::Result<T, E>;

/// What a reason means for whoever waits on the outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Nothing is wrong, or not wrong enough to stop for.
    Notice,
    /// All that can be done now is done, and the rest follows the controller.
    Pending,
    /// A safety rule stops the work until someone acts.
    Blocked,
    /// A safety rule stops the work until something under way has finished.
    Waiting,
    /// The work cannot run until someone acts.
    Broken,
    /// The work could not run, and may on another try.
    Transient,
    /// The caller's own input is wrong.
    Usage,
}

macro_rules! reasons {
    ($($class:ident: $($reason:ident),+;)+) => {
        /// The fixed set of reason codes. `docs/troubleshooting.md` explains each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
        pub enum Reason { $($($reason,)+)+ }

        impl Reason {
            pub const ALL: &[Self] = &[$($(Self::$reason,)+)+];

            pub fn class(self) -> Class {
                match self { $($(Self::$reason)|+ => Class::$class,)+ }
            }

            pub fn as_str(self) -> &'static str {
                match self { $($(Self::$reason => stringify!($reason),)+)+ }
            }
        }
    };
}

reasons! {
    Notice: InSync, CRDsAhead, Progressing, Migrating, UpgradeSafe, NoNewerRelease, NotChecked, VersionDisagreement,
        ControllerNewer, ConversionDisabled, ObjectInvalid, CRDRetired, CRDNotOurs, InstanceTagChanged, LeftoverWebhook,
        DeploymentIgnored, NoWayBack, UnknownToController, ValueAtRisk, DefaultAdded, LossAccepted, APIVersionInUse,
        SourceFailing, RestartMayBeNeeded, SubchartsNotRead, OperatorLacksRights, UpgradeHazard,
        KubernetesUnsupported, ReleaseWithdrawn, AdviceOutdated, NoManifestChecked, ManifestIsPatch, CRDsStale,
        StoredVersionsUnmigrated;
    Pending: AwaitingController;
    Blocked: DeploymentAmbiguous, DeploymentUnverified, VersionUnknown, ProviderUnknown, ProviderMismatch,
        ReleaseNotFound, NoOwnedCRDs, ClaimedByAnotherSync, ValueWouldBeLost, StoredVersionDropped, WebhookRequired,
        WebhookServiceMissing, ProvisionersPresent, KubeletAnnotationPresent, NodeClassRefIncomplete, CRDRejected,
        ObjectRejected, Suspended, CRDTerminating, CompetingWriter, ControllerIncompatible, ObjectsStranded, WriteUndone,
        ManifestVersionNotServed, ManifestFieldDropped, ManifestRefused;
    Waiting: DeploymentNotFound, HelmReleaseNotFound, RolloutInProgress, StorageMigrating;
    Broken: StartFailed, SourceUnauthorized, ReleaseInvalid, Forbidden;
    Transient: SourceUnavailable, ClusterUnavailable, ClusterChanged, VersionNotListable, APIServerLagging;
    Usage: InvalidSpec;
}

impl Reason {
    /// Whether the cause lies with the source or what it holds.
    pub fn is_of_source(self) -> bool {
        use Reason as R;
        matches!(
            self,
            R::SourceUnavailable
                | R::SourceUnauthorized
                | R::ReleaseNotFound
                | R::ReleaseInvalid
                | R::NoOwnedCRDs
                | R::ProviderMismatch
        )
    }

    pub fn exit_status(self) -> u8 {
        match self.class() {
            Class::Notice | Class::Pending => 0,
            Class::Broken | Class::Transient => 1,
            Class::Usage => 2,
            Class::Blocked | Class::Waiting => 3,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Something that a person should know, with what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub reason: Reason,
    pub object: Option<String>,
    /// For an object that is a manifest.
    pub file: Option<Box<str>>,
    pub message: String,
    pub remedy: String,
    /// The releases to run first, where that is the remedy.
    #[serde(skip)]
    pub intermediate_versions: Box<[Version]>,
    /// What RBAC denied, where that is the cause.
    #[serde(skip)]
    pub denied: Option<Box<Right>>,
}

impl Finding {
    pub fn new(reason: Reason, message: impl AsRef<str>, remedy: impl AsRef<str>) -> Self {
        let (message, remedy) = (sentence(message.as_ref()), sentence(remedy.as_ref()));
        Self { reason, object: None, file: None, message, remedy, intermediate_versions: Box::default(), denied: None }
    }

    pub fn via(self, intermediate_versions: Vec<Version>) -> Self {
        Self { intermediate_versions: intermediate_versions.into(), ..self }
    }

    /// Stands for further objects with the same cause, which are not named.
    pub fn for_the_rest(&self, message: &str) -> Self {
        Self { object: None, file: None, message: sentence(message), ..self.clone() }
    }

    /// Names the file after the object.
    pub fn in_file(self, file: Option<&str>) -> Self {
        let (Some(object), Some(file)) = (&self.object, file.map(plain)) else { return self };
        Self {
            message: self.message.replacen(object, &format!("{object} in {file}"), 1),
            file: Some(file.into()),
            ..self
        }
    }

    /// A finding whose message starts with the object's name.
    pub fn about(reason: Reason, object: &str, predicate: impl AsRef<str>, remedy: impl AsRef<str>) -> Self {
        Self { object: Some(plain(object)), ..Self::new(reason, format!("{object} {}", predicate.as_ref()), remedy) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.message, self.remedy)
    }
}

/// A blocker or a warning.
// The reason is a plain string, so that a status written by another release of the operator always reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StoredFinding {
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    pub message: String,
    pub remedy: String,
}

impl From<&Finding> for StoredFinding {
    fn from(finding: &Finding) -> Self {
        let Finding { reason, object, message, remedy, .. } = finding.clone();
        Self { reason: reason.to_string(), object, message, remedy }
    }
}

/// How an object is named in every message: `NodePool "default"`, or `Service "ns/name"`.
pub fn named(kind: &str, namespace: Option<&str>, name: &str) -> String {
    match namespace {
        Some(namespace) => format!("{kind} \"{namespace}/{name}\""),
        None => format!("{kind} \"{name}\""),
    }
}

/// `1 object`, `2 objects`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few parts, and how many more there are. `None` if there is none.
pub fn first_few(mut parts: Vec<String>, separator: &str) -> Option<String> {
    const SHOWN: usize = 5;
    if parts.len() > SHOWN {
        let more = parts.split_off(SHOWN).len();
        parts.push(format!("{more} more"));
    }
    (!parts.is_empty()).then(|| parts.join(separator))
}

/// Appends what the list does not have yet.
pub fn add_new<T: PartialEq>(list: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

/// An error with its causes, which is where libraries keep the part that helps.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Text from a cluster or a source, made safe to print: one line, with nothing that a terminal would obey.
pub fn plain(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().fold(String::with_capacity(text.len()), |mut out, c| {
        match c {
            '\n' | '\t' => out.push(' '),
            c if c.is_control() || reorders(c) => out.extend(c.escape_unicode()),
            c => out.push(c),
        }
        out
    })
}

/// The text, cut to at most `limit` bytes.
pub fn shortened(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit - '…'.len_utf8())])
}

fn sentence(text: &str) -> String {
    const LONGEST: usize = 1500;
    let text = shortened(&plain(text.trim()), LONGEST);
    if text.ends_with(['.', '…']) { text } else { text + "." }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_escapes_become_text() {
        let finding = Finding::about(Reason::ObjectInvalid, "Pool \"a\u{1b}[2J\"", "says\nhi\u{9b}\u{202e}", "Fix it");
        assert_eq!(finding.to_string(), r#"Pool "a\u{1b}[2J" says hi\u{9b}\u{202e}. Fix it."#);
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shortened("ééééé", 8), "éé…");
        assert_eq!(shortened("éééé", 8), "éééé");
    }

    #[test]
    fn every_reason_is_documented() {
        let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/troubleshooting.md")).unwrap();
        let mut documented: Vec<_> =
            page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
        let mut known: Vec<_> = Reason::ALL.iter().map(|reason| reason.as_str()).collect();
        documented.sort_unstable();
        known.sort_unstable();
        assert_eq!(documented, known);
    }
}
