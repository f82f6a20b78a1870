//! Standard output and standard error.

use std::io::{ErrorKind, Write as _};
use std::sync::OnceLock;

use serde::Serialize;

static FAILURE: OnceLock<String> = OnceLock::new();

/// A failure stops no migration, and is told at the end. A reader that has gone, as after `| head`, is no failure.
pub fn say(text: &str) {
    let mut out = anstream::stdout();
    if let Err(error) = out.write_all(text.as_bytes()).and_then(|()| out.flush())
        && error.kind() != ErrorKind::BrokenPipe
    {
        FAILURE.get_or_init(|| error.to_string());
    }
}

pub fn say_json(value: &impl Serialize) {
    say(&(serde_json::to_string_pretty(value).unwrap_or_default() + "\n"));
}

pub fn complain(text: &str) {
    drop(writeln!(anstream::stderr(), "{text}"));
}

/// A result that did not reach its reader must not pass for a good one.
pub fn exit_status(status: u8) -> u8 {
    let Some(cause) = FAILURE.get() else { return status };
    complain(&format!("Could not write to standard output: {cause}"));
    if status == 0 { 1 } else { status }
}
