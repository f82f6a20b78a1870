//! Asks a Docker credential helper, such as `docker-credential-osxkeychain`, for one server's login.

use std::io;
use std::process::{Output, Stdio};
use std::time::Duration;

use serde_json::Value;
use tokio::io::AsyncWriteExt as _;
use tokio::process::Command;

use super::login::Login;
use crate::source::{Result, SourceError};

/// Long enough for a person to unlock a keychain.
const DEADLINE: Duration = Duration::from_secs(60);
/// The protocol's way to say that there is no such login.
const NO_LOGIN: &[u8] = b"credentials not found in native keychain";
/// The protocol's user name for an identity token.
const TOKEN_USER: &str = "<token>";

/// What the helper prints never reaches a message, since it may be the secret.
pub async fn login(helper: &str, server: &str) -> Result<Option<Login>> {
    let program = format!("docker-credential-{helper}");
    let failed = |cause: String| SourceError::Helper { program: program.clone(), cause };
    let output = match tokio::time::timeout(DEADLINE, run(&program, server)).await {
        Ok(Ok(output)) => output,
        Ok(Err(error)) => return Err(failed(format!("could not be run: {error}"))),
        Err(_) => return Err(failed(format!("did not answer within {} s", DEADLINE.as_secs()))),
    };
    if output.stdout.trim_ascii() == NO_LOGIN {
        return Ok(None);
    }
    if !output.status.success() {
        return Err(failed(format!("failed for {server} with {}", output.status)));
    }
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    match (answer["Username"].as_str(), answer["Secret"].as_str()) {
        (_, Some("")) => Ok(None),
        (Some(TOKEN_USER), Some(token)) => Ok(Some(Login::RefreshToken(token.into()))),
        (Some(user), Some(password)) => Ok(Some(Login::password(user, password))),
        _ => Err(failed(format!("printed no login for {server}"))),
    }
}

async fn run(program: &str, server: &str) -> io::Result<Output> {
    let mut command = Command::new(program);
    command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let mut child = command.spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // A helper may answer without reading. Its exit status tells how that went.
        let _ = input.write_all(server.as_bytes()).await;
    }
    child.wait_with_output().await
}
