//! Answers that outgate gives in the server's place, in a form that the client can read.

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode, Version};
use outgate_audit::Verdict;
use outgate_policy::{Denial, Destination, Engine, Reply};
use serde_json::json;

use super::headers::has_type;
use super::response_body::ResponseBody;
use crate::front::next_steps;

const GUARDRAIL: &str = "guardrail_denied";

/// Why a request is not sent, or not answered, where that is not a rule's doing.
pub struct Fault {
    status: u16,
    /// OpenShell's name for it.
    code: &'static str,
    pub reason: String,
    /// It is outgate's decision, rather than a failure.
    hint: Option<&'static str>,
}

impl Fault {
    pub fn invalid(reason: &str) -> Fault {
        Fault {
            status: 400,
            code: "invalid_request",
            reason: reason.into(),
            hint: Some("Send a request that has only one reading."),
        }
    }

    pub fn malformed_body() -> Fault {
        Fault::invalid("the request's body is malformed")
    }

    pub fn abandoned() -> Fault {
        Fault { hint: None, ..Fault::invalid("the program broke the request off before its body ended") }
    }

    pub fn foreign_authority(named: &str, to: &Destination) -> Fault {
        let reason = format!(
            "the request names {:.100}, but the connection is to {to}",
            named.rsplit('@').next().unwrap_or(named)
        );
        Fault {
            status: 403,
            code: "request_authority_mismatch",
            reason,
            hint: Some("Connect to the host that the request names."),
        }
    }

    pub fn denied(reason: &str, hint: &'static str) -> Fault {
        Fault { status: 403, code: "policy_denied", reason: reason.into(), hint: Some(hint) }
    }

    pub fn guardrail(denial: &Denial) -> Fault {
        Fault {
            code: GUARDRAIL,
            ..Fault::denied(
                &denial.reason(),
                "A guardrail forbids this request, and no policy or approval overrides it.",
            )
        }
    }

    pub fn credential(reason: impl ToString) -> Fault {
        Fault { status: 500, code: "credential_unavailable", reason: reason.to_string(), hint: None }
    }

    pub fn upstream(reason: impl ToString) -> Fault {
        Fault { status: 502, code: "upstream_unreachable", reason: reason.to_string(), hint: None }
    }

    pub fn verdict(&self) -> Verdict {
        match self.hint {
            Some(hint) => Verdict::Denied {
                engine: if self.code == GUARDRAIL { Engine::Rego } else { Engine::L7 },
                reason: self.reason.clone(),
                hint: hint.into(),
            },
            None => Verdict::Failed { reason: self.reason.clone() },
        }
    }

    pub fn reply(&self) -> Reply {
        let mut body = json!({"error": self.code, "detail": self.reason, "message": self.reason});
        if let Some(hint) = self.hint {
            body["next_steps"] = next_steps(hint);
        }
        Reply { status: self.status, content_type: "application/json", body: body.to_string().into() }
    }
}

pub fn respond(request: &Parts, reply: Reply, reason: &str, rule: Option<&str>) -> Response<ResponseBody> {
    let mut response = Response::new(Either::Left(Full::default()));
    let headers = response.headers_mut();
    if let Some(Ok(rule)) = rule.map(|rule| HeaderValue::try_from(escaped(rule))) {
        headers.insert("x-openshell-policy", rule);
    }
    if let Some(kind) =
        request.headers.get(CONTENT_TYPE).filter(|_| has_type(&request.headers, "application/grpc"))
    {
        let (invalid_argument, permission_denied, unavailable) = (3, 7, 14);
        let status = match reply.status {
            400 => invalid_argument,
            500.. => unavailable,
            _ => permission_denied,
        };
        headers.insert(CONTENT_TYPE, kind.clone());
        headers.insert("grpc-status", status.into());
        headers.extend(
            HeaderValue::try_from(escaped(&format!("outgate: {reason}")))
                .map(|text| (HeaderName::from_static("grpc-message"), text)),
        );
        return response;
    }
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(reply.content_type));
    if request.version != Version::HTTP_2 {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    *response.status_mut() = StatusCode::from_u16(reply.status).unwrap_or(StatusCode::FORBIDDEN);
    if request.method == Method::HEAD {
        return response;
    }
    response.map(|_| Either::Left(Full::new(Bytes::from(reply.body))))
}

/// Percent-encodes all but printable ASCII, so that the text stays one header value.
fn escaped(text: &str) -> String {
    let escape = |byte: u8| {
        if matches!(byte, b' '..=b'~') && byte != b'%' {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    text.bytes().map(escape).collect()
}
