//! Both ends of the tunnel.
//!
//! An agent upgrades a request to the hub to [`PROTOCOL`]. HTTP/2 then runs over that connection with the roles
//! reversed: the gateway sends requests ([`Tunnel`]) and the agent answers them ([`serve`]). Each request names its
//! [`Caller`] in headers. HTTP/2 has no `Upgrade`, so exec and port-forward travel as CONNECT streams.

mod caller;
pub mod headers;
mod hub;
mod member;
mod refusal;
mod route;
mod session;
mod slots;
mod stream;
#[cfg(test)]
mod tests;

pub use caller::{Caller, Name};
pub use hub::Tunnel;
pub use member::serve;
pub use refusal::Refusal;
pub use route::{API_GROUP, API_VERSION, MemberPath, Route, VERSION};
pub use session::{Authorizer, Session, SessionTable, verb_of};
pub use stream::{Body, BoxError, boxed, splice, whole};

use std::time::Duration;

/// The value of the `Upgrade` header that opens a tunnel. An incompatible protocol needs a new one.
pub const PROTOCOL: &str = "lanyard-tunnel.v1";

/// Requests that one tunnel carries at once.
const MAX_STREAMS: u32 = 1000;
/// What one stream may have under way, and so what a stalled reader costs in memory.
const STREAM_WINDOW: u32 = 256 << 10;
/// The most that HTTP/2 allows. It exceeds all stream windows together, so stalled streams never hold up another.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;
/// Room for a caller with hundreds of groups.
const MAX_HEADER_BYTES: u32 = 256 << 10;
/// What each end tells HTTP/2, which ends the whole connection over a header block that is far past its limit. So the
/// sender checks [`MAX_HEADER_BYTES`], and this allows for Huffman coding, which spends up to 30 bits on a byte.
const MAX_CODED_HEADER_BYTES: u32 = 4 * MAX_HEADER_BYTES;
/// Pings find a dead tunnel, and keep load balancers and NAT from dropping an idle one.
const PING_EVERY: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
