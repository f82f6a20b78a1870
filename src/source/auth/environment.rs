//! What a cloud's admission webhook gives a Pod: variables, and a file with a ServiceAccount token.

use url::Url;

use crate::source::http::is_safe;
use crate::source::{Result, SourceError};

/// Looks up an environment variable.
pub trait Variables: Fn(&str) -> Option<String> {}
impl<F: Fn(&str) -> Option<String>> Variables for F {}

/// A variable of this process, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The kubelet replaces the token before it expires, so it is read each time.
pub fn read_token(path: &str) -> Result<String> {
    let token = std::fs::read_to_string(path).map_err(|error| SourceError::Credentials {
        name: format!("The token file {path}"),
        cause: format!("cannot be read: {error}"),
        remedy: "Check that the Pod has the token's volume, and that its user may read it",
    })?;
    Ok(token.trim().into())
}

/// An address that a credential may be sent to. `name` says which, since the address itself may hold a password.
pub fn endpoint(name: &str, address: &str) -> Result<Url> {
    Url::parse(address).ok().filter(|url| is_safe(url) && url.password().is_none()).ok_or_else(|| {
        SourceError::Credentials {
            name: name.into(),
            cause: "is not an https address without a password".into(),
            remedy: "Correct or remove that variable",
        }
    })
}

#[cfg(test)]
pub fn fixed(variables: &[(&str, &str)]) -> impl Variables {
    |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into())
}
