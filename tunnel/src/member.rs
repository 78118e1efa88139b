//! The agent's end.

use crate::{
    Body, CONNECTION_WINDOW, Caller, MAX_CODED_HEADER_BYTES, MAX_STREAMS, MemberPath, PING_EVERY, PING_TIMEOUT,
    Refusal, STREAM_WINDOW, Session, boxed, headers, splice, stream::Scope, whole,
};
use http::{
    Method, Request, Response, StatusCode,
    header::{CONTENT_LENGTH, UPGRADE},
};
use hyper::{body::Incoming, rt::Executor, server::conn::http2, service::service_fn};
use hyper_util::rt::TokioTimer;
use std::convert::Infallible;

/// Answers the gateway until the tunnel breaks. Dropping the future cuts every request at once.
///
/// `relay` gets HTTP/1.1 requests with a checked path, and with no header that says who is calling. The answer that
/// it returns is cut when the session beside it ends.
pub async fn serve<Io, Relay, Answer>(io: Io, relay: Relay) -> hyper::Result<()>
where
    Io: hyper::rt::Read + hyper::rt::Write + Unpin + Send + 'static,
    Relay: Fn(Caller, Request<Body>) -> Answer + Clone + Send + 'static,
    Answer: Future<Output = Result<(Response<Incoming>, Session), Refusal>> + Send + 'static,
{
    let (_owner, scope) = Scope::new();
    let mut server = http2::Builder::new(scope.clone());
    server
        .timer(TokioTimer::new())
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_send_buf_size(STREAM_WINDOW as usize)
        .max_header_list_size(MAX_CODED_HEADER_BYTES)
        .max_concurrent_streams(MAX_STREAMS)
        // Going over either limit ends the connection: one user's cancelled requests must not cut everyone's.
        .max_pending_accept_reset_streams(MAX_STREAMS as usize)
        .max_local_error_reset_streams(None)
        .keep_alive_interval(PING_EVERY)
        .keep_alive_timeout(PING_TIMEOUT);
    let service = service_fn(move |request| {
        let answer = answer(request, relay.clone(), scope.clone());
        async { Ok::<_, Infallible>(answer.await.unwrap_or_else(|refusal| refusal.response())) }
    });
    server.serve_connection(io, service).await
}

async fn answer<Answer>(
    mut request: Request<Incoming>,
    relay: impl FnOnce(Caller, Request<Body>) -> Answer,
    scope: Scope,
) -> Result<Response<Body>, Refusal>
where
    Answer: Future<Output = Result<(Response<Incoming>, Session), Refusal>>,
{
    let caller = Caller::read(request.headers())?;
    let gateway = (request.method() == Method::CONNECT).then(|| hyper::upgrade::on(&mut request));
    let (mut response, session) = relay(caller, decode(request)?).await?;
    if !headers::fit(response.headers(), 0) {
        return Err(Refusal::LargeAnswerHeaders);
    }
    let protocol = response.headers().get(UPGRADE).cloned();
    headers::scrub_response(response.headers_mut());
    match (gateway, protocol, response.status()) {
        (Some(gateway), Some(protocol), StatusCode::SWITCHING_PROTOCOLS) => {
            scope.execute(splice(gateway, hyper::upgrade::on(&mut response), session));
            response.headers_mut().insert(headers::PROTOCOL, protocol);
            response.headers_mut().remove(CONTENT_LENGTH);
            *response.status_mut() = StatusCode::OK;
            Ok(response.map(|_| whole("")))
        }
        // The member did not switch protocols. Passing on a success would tell the gateway that it had.
        (gateway, _, status) if status.is_informational() || (gateway.is_some() && status.is_success()) => {
            Err(Refusal::Broken(format!("{status} does not answer this request")))
        }
        _ => Ok(response.map(|body| session.guard(boxed(body)))),
    }
}

fn decode(request: Request<Incoming>) -> Result<Request<Body>, Refusal> {
    let (parts, body) = request.into_parts();
    let text = |name| parts.headers.get(name).and_then(|value| str::from_utf8(value.as_bytes()).ok());
    let (method, path, protocol, body) = if parts.method == Method::CONNECT {
        let method = text(headers::METHOD).and_then(|method| method.parse().ok());
        let method = method.filter(|method| method != Method::CONNECT).ok_or(Refusal::Connect)?;
        let protocol = parts.headers.get(headers::PROTOCOL).ok_or(Refusal::Connect)?;
        (method, text(headers::PATH), Some(protocol.clone()), whole(""))
    } else {
        (parts.method, parts.uri.path_and_query().map(|path| path.as_str()), None, boxed(body))
    };
    let mut request = Request::new(body);
    *request.method_mut() = method;
    *request.uri_mut() = MemberPath::new(path.unwrap_or_default())?.0.into();
    *request.headers_mut() = parts.headers;
    headers::scrub_request(request.headers_mut());
    if let Some(protocol) = protocol {
        headers::set_upgrade(request.headers_mut(), protocol);
    }
    Ok(request)
}
