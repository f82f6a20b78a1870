//! A command line that is wrong. A pipeline that asked for JSON gets JSON even so, since `jq -e` passes on no input.

use super::output::{say, say_json};
use crate::model::api::DEFAULT_SYNC;
use crate::model::finding::{Finding, Reason};
use crate::report::audit::Audit;
use crate::report::summary::Summary;
use crate::report::text::Detail;
use crate::report::{Outcome, markdown};

/// Prints the error, or the help that was asked for, and gives the exit status.
pub fn report(error: &clap::Error) -> u8 {
    drop(error.print());
    if !error.use_stderr() {
        return 0;
    }
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let text = error.to_string();
    let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let cause = Finding::new(Reason::InvalidSpec, format!("The command line is wrong: {cause}"), "See --help");
    let summary = || Summary::new(DEFAULT_SYNC, &Outcome::unobserved(cause.clone()));
    match (words.first().map(String::as_str), asked_format(&words)) {
        (Some("audit"), Some("json")) => say_json(&Audit::failed(&cause)),
        (Some("plan" | "sync"), Some("json")) => say_json(&summary()),
        (Some("plan"), Some("markdown")) => say(&markdown::plan(&summary(), Detail::AtAGlance)),
        _ => {}
    }
    2
}

/// clap keeps nothing of a command line that it refuses.
fn asked_format(words: &[String]) -> Option<&str> {
    words.iter().enumerate().find_map(|(at, word)| match word.as_str() {
        "-o" | "--output" => words.get(at + 1).map(String::as_str),
        word => ["--output=", "-o=", "-o"].iter().find_map(|flag| word.strip_prefix(flag)),
    })
}
