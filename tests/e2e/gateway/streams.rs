//! Long responses and upgraded connections, through both API servers.

use super::{
    kubelet::{FLOOD, Kubelet, echoes},
    *,
};
use http_body_util::BodyExt;
use std::sync::atomic::Ordering;
use tokio::io::{AsyncBufReadExt, BufReader};

#[tokio::test]
async fn streams_flow_and_a_stalled_reader_holds_up_only_itself() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    wait_tunnel(&hub, &member).await?;
    let (kubelet, admin) = (Kubelet::start(&member).await?, link(&hub).await?);

    // A reader that takes nothing stops the flood at its source.
    let loud = http::Request::get(proxy(&member.name, &format!("{}/log?container=loud&follow=true", kubelet.pod)));
    let mut stalled = send(&admin, loud, "").await?.into_body();
    let flooded = || kubelet.flooded.load(Ordering::Relaxed);
    eventually("the flood stops", || async {
        let before = flooded();
        tokio::time::sleep(Duration::from_millis(500)).await;
        ensure!(before > 0 && before == flooded(), "{before} bytes so far");
        Ok(())
    })
    .await?;

    // Meanwhile logs follow, and both kinds of upgrade carry more than a window.
    let through = format!("--server={}{}", hub.url(), proxy(&member.name, ""));
    let mut logs =
        hub.kubectl(&["logs", "-f", "app", "-c", "quiet", "-n", &kubelet.namespace, &through]).spawn().await?;
    let mut lines = BufReader::new(logs.stdout.take().context("stdout")?).lines();
    assert_eq!(tokio::time::timeout(Duration::from_secs(60), lines.next_line()).await??.as_deref(), Some("started"));
    for (method, protocol) in [("POST", "SPDY/3.1"), ("GET", "websocket")] {
        echoes(&mut kubelet.connect(&admin, &member, method, protocol).await?, 1 << 20).await?;
    }
    assert!(flooded() < FLOOD / 2, "{} bytes were taken in", flooded());
    assert!(stalled.frame().await.context("the stalled stream ended")??.is_data());

    // The member's RBAC decides about upgrades too.
    let name = unique("carol");
    let carol = hub.user(&name, &[]).await?;
    allow(&hub, "User", &name, &member, &carol).await?;
    let refused =
        kubelet.connect(&link(&carol).await?, &member, "POST", "SPDY/3.1").await.err().context("it opened")?;
    assert!(refused.to_string().contains(&format!(r#"User \"{name}\" cannot create"#)), "{refused}");
    kubelet.remove(&member).await
}

#[tokio::test]
async fn a_tunnel_that_goes_silent_is_replaced() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    wait_tunnel(&hub, &member).await?;
    member.relay.freeze_open();
    // The gateway gives the tunnel up too, so a request in it fails and does not hang.
    let (code, answer) = hub.call("GET", &proxy(&member.name, "/version"), None).await?;
    assert_eq!(code, 502, "{answer}");
    wait_tunnel(&hub, &member).await?;
    hub.wait_condition(&member.cluster_path(), "TunnelOpen", "True").await.map(drop)
}
