//! Microsoft Entra ID's token endpoint, and ACR's two, as `docs/AAD-OAuth.md` in the repository Azure/acr describes them.

use serde_json::json;

use super::tokens::{Kind, Tokens};
use crate::{Request, Response};

pub const ENTRA: &str = "login.microsoftonline.com";
pub const TENANT: &str = "11111111-1111-1111-1111-111111111111";
pub const CLIENT: &str = "22222222-2222-2222-2222-222222222222";

pub fn entra(request: &Request, pod_token: &str, tokens: &Tokens) -> Response {
    let error =
        |status, name: &str, number: u32| Response::json(status, json!({"error": name, "error_codes": [number]}));
    if request.target != format!("/{TENANT}/oauth2/v2.0/token")
        || request.field("grant_type") != "client_credentials"
        || request.field("client_assertion_type") != "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
        || request.field("scope") != "https://containerregistry.azure.net/.default"
    {
        return error(400, "invalid_request", 900144);
    }
    if request.field("client_id") != CLIENT || request.field("client_assertion") != pod_token {
        return error(401, "invalid_client", 700213);
    }
    let token = tokens.jwt(Kind::Entra);
    Response::json(200, json!({"token_type": "Bearer", "expires_in": tokens.lifetime.as_secs(), "access_token": token}))
}

/// `/oauth2/exchange` and `/oauth2/token`.
pub fn acr_oauth(request: &Request, scope: &str, tokens: &Tokens) -> Response {
    let grant = request.field("grant_type");
    let presents = |name: &str, kind| {
        grant == name
            && request.field("service") == request.header("host")
            && tokens.is_valid(kind, &request.field(name))
    };
    match request.path() {
        "/oauth2/exchange" if presents("access_token", Kind::Entra) => {
            Response::json(200, json!({"refresh_token": tokens.jwt(Kind::Refresh)}))
        }
        "/oauth2/token" if presents("refresh_token", Kind::Refresh) && request.field("scope") == scope => {
            Response::json(200, json!({"access_token": tokens.jwt(Kind::Registry)}))
        }
        _ => Response::json(401, json!({"errors": [{"code": "UNAUTHORIZED"}]})),
    }
}
