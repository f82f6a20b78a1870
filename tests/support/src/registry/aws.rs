//! STS, the EKS Pod Identity Agent and ECR's API, as AWS's API references describe them.

use ring::{digest, hmac};
use serde_json::json;

use super::tokens::{Kind, Tokens};
use crate::{Request, Response};

pub const REGION: &str = "eu-west-1";
pub const STS: &str = "sts.eu-west-1.amazonaws.com";
pub const ECR_API: &str = "api.ecr.eu-west-1.amazonaws.com";
pub const ROLE: &str = "arn:aws:iam::123456789012:role/pull-charts";
pub const SECRET_KEY: &str = "secret/key+of/the/role";
const ACCESS_KEY: &str = "ASIAOFTHEROLE";

pub fn sts(request: &Request, pod_token: &str, tokens: &Tokens) -> Response {
    let error = |status, code: &str| {
        // It quotes the token, which a client must not pass on.
        let message = format!("<Message>Refused {}</Message>", request.field("WebIdentityToken"));
        Response::new(status, format!("<ErrorResponse><Error><Code>{code}</Code>{message}</Error></ErrorResponse>"))
    };
    if request.field("Action") != "AssumeRoleWithWebIdentity"
        || request.field("Version") != "2011-06-15"
        || request.field("RoleSessionName").is_empty()
    {
        return error(400, "ValidationError");
    }
    if request.field("WebIdentityToken") != pod_token {
        return error(400, "InvalidIdentityToken");
    }
    if request.field("RoleArn") != ROLE {
        return error(403, "AccessDenied");
    }
    let session = tokens.opaque(Kind::AwsSession);
    let answer = format!(
        r#"<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
          <AssumeRoleWithWebIdentityResult>
            <Audience>sts.amazonaws.com</Audience>
            <AssumedRoleUser><Arn>{ROLE}</Arn></AssumedRoleUser>
            <Credentials>
              <SessionToken>{session}</SessionToken>
              <SecretAccessKey>{SECRET_KEY}</SecretAccessKey>
              <Expiration>2100-01-01T00:00:00Z</Expiration>
              <AccessKeyId>{ACCESS_KEY}</AccessKeyId>
            </Credentials>
          </AssumeRoleWithWebIdentityResult>
          <ResponseMetadata><RequestId>1</RequestId></ResponseMetadata>
        </AssumeRoleWithWebIdentityResponse>"#
    );
    Response::new(200, answer)
}

pub fn pod_identity_agent(request: &Request, pod_token: &str, tokens: &Tokens) -> Response {
    if request.target != "/v1/credentials" || request.header("authorization") != pod_token {
        return Response::new(400, "Service account token cannot be parsed");
    }
    let credentials = json!({
        "AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY, "Token": tokens.opaque(Kind::AwsSession),
        "AccountId": "123456789012", "Expiration": "2100-01-01T00:00:00Z",
    });
    Response::json(200, credentials)
}

pub fn ecr_api(request: &Request, tokens: &Tokens) -> Response {
    let error = |code: &str| Response::json(400, json!({"__type": code}));
    if request.header("x-amz-target") != "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken"
        || request.header("content-type") != "application/x-amz-json-1.1"
    {
        return error("UnknownOperationException");
    }
    if !tokens.is_valid(Kind::AwsSession, request.header("x-amz-security-token")) {
        return error("UnrecognizedClientException");
    }
    if request.header("authorization") != signature_v4(request) {
        return error("InvalidSignatureException");
    }
    let grant = json!({"authorizationToken": tokens.ecr_password(), "expiresAt": tokens.expiry()});
    Response::json(200, json!({"authorizationData": [grant]}))
}

/// The `Authorization` that the request must have, worked out without the library that the operator signs with.
fn signature_v4(request: &Request) -> String {
    let sha256 = |bytes: &[u8]| hex::encode(digest::digest(&digest::SHA256, bytes));
    let mac = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };

    let signed = ["content-type", "host", "x-amz-date", "x-amz-security-token", "x-amz-target"];
    let headers = signed.map(|name| format!("{name}:{}\n", request.header(name))).concat();
    let signed = signed.join(";");
    let canonical = format!("{}\n{}\n\n{headers}\n{signed}\n{}", request.method, request.target, sha256(&request.body));

    let time = request.header("x-amz-date");
    let scope = format!("{}/{REGION}/ecr/aws4_request", time.get(..8).unwrap_or_default());
    let key = scope.split('/').fold(format!("AWS4{SECRET_KEY}").into_bytes(), mac);
    let signature = mac(key, &format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256(canonical.as_bytes())));
    format!(
        "AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/{scope}, SignedHeaders={signed}, Signature={}",
        hex::encode(signature)
    )
}
