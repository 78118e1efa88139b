//! A hub of its own with two gateway replicas, and the member `east`.

use super::*;
use std::sync::Arc;

pub const SECRET: &str = "/api/v1/namespaces/lanyard-system/secrets/lanyard-gateway-ca";
pub const VALUES: [&str; 3] =
    ["gateway.enabled=true", "gateway.proxySubjects[0].kind=Group", "gateway.proxySubjects[0].name=sre"];

/// At first the hub calls `a`, which holds the tunnel.
pub struct Pair {
    pub a: Daemon,
    pub b: Daemon,
    pub member: Member,
    pub hub: Hub,
    _planes: [shared::Lease<Arc<ControlPlane>>; 2],
}

impl Pair {
    pub async fn start() -> Result<Self> {
        let (hub_plane, member_plane) = tokio::try_join!(shared::bare(), shared::bare())?;
        let hub = Hub::install(&hub_plane, &VALUES).await?;
        let (a, b) = (Daemon::new(&hub, "lanyard-gateway").await?, Daemon::new(&hub, "lanyard-gateway").await?);
        hub.route_gateway(a.serving_port()).await?;
        tokio::try_join!(hub.shim.restart(), a.restart(), b.restart())?;
        hub.wait_condition(API_SERVICE, "Available", "True").await?;
        let member = Join::new(&hub, "east").run(&member_plane).await?;
        wait_tunnel(&hub, &member).await?;
        Ok(Self { a, b, member, hub, _planes: [hub_plane, member_plane] })
    }
}

pub async fn tunnels(replica: &Daemon) -> Result<f64> {
    replica.metric("lanyard_gateway_tunnels", &[]).await
}

pub async fn land_on(hub: &Hub, replica: &Daemon) -> Result<()> {
    hub.route_gateway(replica.serving_port()).await?;
    eventually("requests land on the replica", || async {
        let name = unique("probe");
        let (code, _) = hub.call("GET", &proxy("east", &format!("/{name}")), None).await?;
        ensure!(code == 404 && replica.logs().contains(&name), "{code}");
        Ok(())
    })
    .await
}
