//! What the providers answer while an agent logs in. Any code is accepted.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use outgate_lab::Response;
use serde_json::json;

/// The access token that logging in gives. Codex reads its account from such a token's claims.
pub fn token() -> String {
    let account = json!({"chatgpt_account_id": "account", "chatgpt_plan_type": "pro"});
    let claims = json!({"email": "user@example.com", "exp": 4_000_000_000_u64, "https://api.openai.com/auth": account});
    format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
}

pub fn answer(path: &str) -> Response {
    let body = match path {
        "/api/hello" | "/v1/oauth/hello" => json!({"message": "hello"}),
        "/v1/oauth/token" | "/oauth/token" | "/token" => json!({
            "access_token": token(),
            "id_token": token(),
            "refresh_token": "refresh",
            "token_type": "Bearer",
            "expires_in": 36_000,
            "scope": "user:inference user:profile",
        }),
        "/api/oauth/claude_cli/roles" | "/tokeninfo" => json!({"scope": "all", "expires_in": 36_000}),
        "/oauth2/v2/userinfo" => json!({"email": "user@example.com"}),
        "/v1internal:loadCodeAssist" => {
            json!({"currentTier": {"id": "free-tier"}, "cloudaicompanionProject": "project"})
        }
        "/backend-api/wham/accounts/check" => json!({"accounts": [{
            "id": "account",
            "workspace_backend_origin": "https://chatgpt.com",
            "account_routing_override": "NO_CONSTRAINT",
        }]}),
        _ => return Response::not_found(),
    };
    Response::json(body)
}
