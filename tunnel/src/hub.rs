//! The gateway's end.

use crate::{
    Body, BoxError, CONNECTION_WINDOW, Caller, MAX_CODED_HEADER_BYTES, MemberPath, PING_EVERY, PING_TIMEOUT, Refusal,
    STREAM_WINDOW, Session, headers, slots::Slots, splice, stream::Scope, whole,
};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri, Version, header::CONTENT_LENGTH};
use http_body_util::BodyExt;
use hyper::client::conn::http2;
use hyper_util::rt::TokioTimer;

/// HTTP/2 needs an authority. The agent ignores it.
const AUTHORITY: &str = "member";

/// Sends requests to one agent.
#[derive(Clone)]
pub struct Tunnel {
    sender: http2::SendRequest<Body>,
    slots: Slots,
}

impl Tunnel {
    /// The future runs the tunnel and resolves when it breaks. Dropping it cuts every request at once.
    pub async fn open<Io>(io: Io) -> hyper::Result<(Self, impl Future<Output = hyper::Result<()>>)>
    where
        Io: hyper::rt::Read + hyper::rt::Write + Unpin + Send + 'static,
    {
        let (owner, scope) = Scope::new();
        let (sender, connection) = http2::Builder::new(scope)
            .timer(TokioTimer::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_send_buf_size(STREAM_WINDOW as usize)
            .max_header_list_size(MAX_CODED_HEADER_BYTES)
            .max_local_error_reset_streams(None)
            .keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .handshake(io)
            .await?;
        let running = async move {
            let _owner = owner;
            connection.await
        };
        Ok((Self { sender, slots: Slots::default() }, running))
    }

    /// Relays an HTTP/1.1 request. If the member switches protocols, so does the request's own connection.
    pub async fn send(
        mut self,
        caller: &Caller,
        path: &MemberPath,
        mut request: Request<Body>,
        session: Session,
    ) -> Result<Response<Body>, Refusal> {
        let slot = self.slots.take(&caller.user)?;
        let upgrade = headers::upgrade(request.headers());
        let client = upgrade.is_some().then(|| hyper::upgrade::on(&mut request));
        let request = encode(caller, path, upgrade, request)?;
        let request_line_bytes =
            request.method().as_str().len() + request.uri().path_and_query().map_or(0, |p| p.as_str().len());
        if !headers::fit(request.headers(), request_line_bytes) {
            return Err(Refusal::LargeHeaders);
        }
        let mut response = self.sender.send_request(request).await.map_err(broken)?;
        let protocol = response.headers().get(headers::PROTOCOL).cloned();
        headers::scrub_response(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        let Some(client) = client.filter(|_| response.status().is_success()) else {
            // The body owns this closure, so the slot stays taken until the body is dropped.
            let holding_slot = move |error| {
                let _slot = &slot;
                BoxError::from(error)
            };
            return Ok(response.map(|body| session.guard(body.map_err(holding_slot).boxed_unsync())));
        };
        headers::set_upgrade(response.headers_mut(), protocol.ok_or_else(|| broken("the agent named no protocol"))?);
        *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        let member = hyper::upgrade::on(&mut response);
        tokio::spawn(async move {
            splice(client, member, session).await;
            drop(slot);
        });
        Ok(response.map(|_| whole("")))
    }
}

fn encode(
    caller: &Caller,
    path: &MemberPath,
    upgrade: Option<HeaderValue>,
    request: Request<Body>,
) -> Result<Request<Body>, Refusal> {
    let (mut parts, body) = request.into_parts();
    if parts.method == Method::CONNECT {
        return Err(Refusal::Connect);
    }
    headers::scrub_request(&mut parts.headers);
    caller.write(&mut parts.headers);
    parts.version = Version::HTTP_2;
    let Some(protocol) = upgrade else {
        let uri = Uri::builder().scheme("https").authority(AUTHORITY).path_and_query(path.0.clone());
        parts.uri = uri.build().map_err(|_| Refusal::OddPath)?;
        return Ok(Request::from_parts(parts, body));
    };
    let value = |text: &str| HeaderValue::from_str(text).map_err(|_| Refusal::OddPath);
    parts.headers.insert(headers::METHOD, value(parts.method.as_str())?);
    parts.headers.insert(headers::PATH, value(path.0.as_str())?);
    parts.headers.insert(headers::PROTOCOL, protocol);
    parts.headers.remove(CONTENT_LENGTH);
    (parts.method, parts.uri) = (Method::CONNECT, Uri::from_static(AUTHORITY));
    Ok(Request::from_parts(parts, whole("")))
}

fn broken(error: impl ToString) -> Refusal {
    Refusal::Broken(error.to_string())
}
