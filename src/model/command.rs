//! Command lines for a person to copy. Every word is quoted for a shell, as some come from a cluster.

use super::api::OPERATOR;
use super::finding::plain;

/// Words commands for one cluster.
#[derive(Clone, Debug, Default)]
pub struct Commands {
    /// Such as `--context prod`, which kubectl and we both take.
    pub cluster_flags: Vec<String>,
    /// Such as `--ca-file ca.pem`, which only we take.
    pub source_flags: Vec<String>,
}

impl Commands {
    pub fn kubectl(&self, words: &[&str]) -> String {
        self.line("kubectl", words)
    }

    pub fn ours(&self, words: &[&str]) -> String {
        self.line(OPERATOR, &[words, &Vec::from_iter(self.source_flags.iter().map(String::as_str))].concat())
    }

    fn line(&self, program: &str, words: &[&str]) -> String {
        let all =
            [program].into_iter().chain(words.iter().copied()).chain(self.cluster_flags.iter().map(String::as_str));
        // Only a NUL cannot be quoted, and `plain` leaves none.
        shlex::try_join(all.map(plain).collect::<Vec<_>>().iter().map(String::as_str)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_word() {
        let commands = Commands { cluster_flags: vec!["--context".into(), "a b;$(c)".into()], ..Commands::default() };
        assert_eq!(commands.kubectl(&["get", "crd"]), "kubectl get crd --context 'a b;$(c)'");
    }
}
