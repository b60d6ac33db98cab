//! A server's answer, made ready for the client.

use http_body_util::{Either, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{Response, StatusCode, Version};

use super::headers;
use super::passage::{Passage, Revocation};
use super::refuse::Fault;
use super::response_body::{Relayed, ResponseBody, Scrub};
use super::tool_list::ToolList;
use super::websocket::Upgrade;

impl Passage {
    pub fn respond(
        mut self,
        mut response: Response<Incoming>,
        revocation: Revocation,
        client: Option<OnUpgrade>,
    ) -> Result<Response<ResponseBody>, Fault> {
        let server =
            (response.status() == StatusCode::SWITCHING_PROTOCOLS).then(|| hyper::upgrade::on(&mut response));
        let (mut head, body) = response.into_parts();
        let protocol = head.headers.get(header::UPGRADE).cloned();
        let is_encoded = headers::tokens(&head.headers, &header::CONTENT_ENCODING)
            .any(|coding| !coding.eq_ignore_ascii_case("identity"))
            || headers::tokens(&head.headers, &header::TRANSFER_ENCODING)
                .any(|coding| !coding.eq_ignore_ascii_case("chunked"));
        if head.headers.contains_key(header::TRANSFER_ENCODING) {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        headers::remove_hop_by_hop(&mut head.headers);
        head.version = Version::HTTP_11;
        if let Some(keys) = &self.keys {
            keys.scrub_headers(&mut head.headers);
            head.extensions.remove::<hyper::ext::ReasonPhrase>();
        }
        if let Some(server) = server {
            let asked = self.question.framing.upgrade.clone();
            let is_asked = |asked: &HeaderValue| {
                protocol.as_ref().is_some_and(|given| given.as_bytes().eq_ignore_ascii_case(asked.as_bytes()))
            };
            let (Some(protocol), Some(client)) = (asked.filter(is_asked), client) else {
                return Err(Fault::upstream("the server switched to a protocol that was not asked for"));
            };
            headers::set_upgrade(&mut head.headers, protocol);
            let connection = self.connection.clone();
            crate::lock(&connection.upgraded).spawn(Upgrade::new(self).relay(client, server, revocation));
            return Ok(Response::from_parts(head, Either::Left(Full::default())));
        }
        let tools = self.allowed.tool_filter().filter(|_| head.status.is_success());
        if is_encoded && !body.is_end_stream() && (self.keys.is_some() || tools.is_some()) {
            return Err(Fault::upstream(
                "the server compressed its reply unasked, so it cannot be checked for secrets or denied tools",
            ));
        }
        let tools = tools.map(|filter| {
            head.headers.remove(header::CONTENT_LENGTH);
            ToolList::new(filter, headers::has_type(&head.headers, "text/event-stream"))
        });
        let is_grpc = headers::is_grpc(&head.headers);
        // Over HTTP/1.1, only the trailers that the head announces are sent.
        if is_grpc
            && self.question.head.version != Version::HTTP_2
            && !head.headers.contains_key(header::TRAILER)
        {
            head.headers.insert(
                header::TRAILER,
                HeaderValue::from_static("grpc-status, grpc-message, grpc-status-details-bin"),
            );
        }
        let scrub = self.keys.take().map(|keys| Scrub::new(keys, is_grpc));
        let body = Relayed::new(body, self, revocation, scrub, tools);
        Ok(Response::from_parts(head, Either::Right(Box::new(body))))
    }
}
