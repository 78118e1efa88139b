//! Two replicas on a hub of their own: failover, certificates, upgrades of the chart, and revocation.

use super::{
    kubelet::{Kubelet, echoes},
    *,
};
use base64::prelude::*;
use lanyard_tests::pki::{Authority, Credential};
use tokio::io::AsyncReadExt;

const SECRET: &str = "/api/v1/namespaces/lanyard-system/secrets/lanyard-gateway-ca";
const REPLICAS: &str = "/api/v1/namespaces/lanyard-system/configmaps/lanyard-gateway-replicas";
const AUTHENTICATION: &str = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
const VALUES: [&str; 3] =
    ["gateway.enabled=true", "gateway.proxySubjects[0].kind=Group", "gateway.proxySubjects[0].name=sre"];

#[tokio::test]
async fn two_replicas_fail_over_renew_their_certificate_and_drop_a_revoked_agent() -> Result<()> {
    let oldest = Plane::new("member").version(lanyard_tests::tools::KUBERNETES_1_25);
    let (hub_plane, member_plane) = tokio::try_join!(shared::bare(), oldest.start())?;
    let hub = Hub::on(&hub_plane, &[]).await?;
    let member = Join::new(&hub, "east").run(&member_plane).await?;

    // Off at first: the agent says so once, and `get` says why.
    member.agent.wait_log("the hub has no gateway").await?;
    assert!(hub.lanyard(&["get", "pods", "-s", "members"]).fails().await?.contains("the hub has no gateway"));
    assert_eq!(member.agent.logs().matches("the hub has no gateway").count(), 1);
    let server = format!("hub.server={}", hub.url());
    let values = [&VALUES[..], &[&server]].concat();
    hub.install_chart("lanyard-hub", &values).await?;
    let deployment = hub.get("/apis/apps/v1/namespaces/lanyard-system/deployments/lanyard-gateway").await?;
    let budget = hub.get("/apis/policy/v1/namespaces/lanyard-system/poddisruptionbudgets/lanyard-gateway").await?;
    assert!(deployment["spec"]["replicas"] == 2 && budget["spec"]["selector"] == deployment["spec"]["selector"]);
    let (a, b) = (Daemon::new(&hub, "lanyard-gateway").await?, Daemon::new(&hub, "lanyard-gateway").await?);
    hub.route_gateway(a.serving_port()).await?;
    tokio::try_join!(a.restart(), b.restart())?;
    hub.wait_condition(API_SERVICE, "Available", "True").await?;

    the_chart_leaves_what_the_gateway_wrote(&hub, &values).await?;
    member.agent.restart().await?;
    wait_tunnel(&hub, &member).await?;
    hub.user("dana", &["sre"]).await?.get(&proxy("east", "/version")).await?;
    hub.user("system:admin", &[]).await?.get(&proxy("east", "/version")).await?;

    // This member is too old for aggregated discovery.
    let table = hub.lanyard(&["get", "deploy", "-n", NAMESPACE, "--operation-scope=members"]).await?;
    assert!(table.lines().any(|row| row.split_whitespace().take(2).eq(["lanyard-agent", "east"])), "{table}");

    // Requests land on the replica without the tunnel, until the one with it is killed.
    let (kubelet, admin) = (Kubelet::start(&member).await?, link(&hub).await?);
    let secrets = proxy("east", "/api/v1/secrets");
    for (holder, other) in [(&a, &b), (&b, &a)] {
        land_on(&hub, other).await?;
        assert_eq!((tunnels(holder).await?, tunnels(other).await?), (1.0, 0.0));
        let map = json!({"metadata": {"name": unique("passed-on")}});
        hub.create(&proxy("east", "/api/v1/namespaces/default/configmaps"), &map).await?;
        assert_eq!(hub.user("dana", &["sre"]).await?.call("GET", &secrets, None).await?.0, 403);
        echoes(&mut kubelet.connect(&admin, &member, "POST", "SPDY/3.1").await?, 1 << 20).await?;
        holder.kill();
        within(Duration::from_secs(10), "requests succeed again", || hub.get(&secrets)).await?;
        holder.restart().await?;
    }

    land_on(&hub, &b).await?;
    assert_eq!((tunnels(&a).await?, tunnels(&b).await?), (1.0, 0.0));
    sessions_that_were_passed_on_end_with_the_right_to_the_gateway(&hub, &member, &kubelet).await?;
    the_certificate_is_renewed_and_replaced(&hub, [&a, &b]).await?;
    only_the_aggregator_is_heard(&hub, &b).await?;

    // A replica that stops leaves the list, and its agent moves.
    assert!(a.terminate().await?.success());
    assert_eq!(hub.get(REPLICAS).await?["data"].as_object().map(|listed| listed.len()), Some(1));
    wait_tunnel(&hub, &member).await?;

    no_tunnel_stays_open_while_revocations_would_go_unseen(&hub, &member, &b).await?;

    // Revocation ends sessions too, even if the agent does nothing.
    let mut session = kubelet.connect(&admin, &member, "POST", "SPDY/3.1").await?;
    member.agent.signal(rustix::process::Signal::STOP)?;
    hub.lanyard(&["revoke", "east"]).await?;
    let read = tokio::time::timeout(Duration::from_secs(5), session.read(&mut [0])).await?;
    assert!(!matches!(read, Ok(1..)));
    assert_eq!(tunnels(&b).await?, 0.0);
    assert_eq!(hub.call("GET", &secrets, None).await?.1["details"]["causes"][0]["reason"], "NotEnrolled");
    kubelet.remove(&member).await
}

async fn tunnels(replica: &Daemon) -> Result<f64> {
    replica.metric("lanyard_gateway_tunnels", &[]).await
}

async fn land_on(hub: &Hub, replica: &Daemon) -> Result<()> {
    hub.route_gateway(replica.serving_port()).await?;
    eventually("requests land on the replica", || async {
        let name = unique("probe");
        let (code, _) = hub.call("GET", &proxy("east", &format!("/{name}")), None).await?;
        ensure!(code == 404 && replica.logs().contains(&name), "{code}");
        Ok(())
    })
    .await
}

async fn sessions_that_were_passed_on_end_with_the_right_to_the_gateway(
    hub: &Hub,
    member: &Member,
    kubelet: &Kubelet,
) -> Result<()> {
    let erin = hub.user("erin", &[]).await?;
    let binding = allow(hub, "User", "erin", member, &erin).await?;
    member.kubectl(&["create", "clusterrolebinding", "erin", "--clusterrole=edit", "--user=erin"]).await?;
    let erin = link(&erin).await?;
    let watch = sessions::Stream::open(&erin, member, "/api/v1/secrets?watch=true").await?;
    let mut connection = kubelet.connect(&erin, member, "POST", "SPDY/3.1").await?;
    hub.delete(&binding).await?;
    tokio::try_join!(watch.ends(), kubelet::ends(&mut connection)).map(drop)
}

/// The audit log shows that the replicas had nothing to put back.
async fn the_chart_leaves_what_the_gateway_wrote(hub: &Hub, values: &[&str]) -> Result<()> {
    let written = async || {
        let (service, secret, list) = tokio::try_join!(hub.get(API_SERVICE), hub.get(SECRET), hub.get(REPLICAS))?;
        anyhow::Ok([service["spec"]["caBundle"].clone(), secret["data"].clone(), list["data"].clone()])
    };
    let before = written().await?;
    assert!(before[0].is_string() && before[0] == before[1]["ca.crt"]);
    let mark = hub.audit_mark();
    hub.install_chart("lanyard-hub", values).await?;
    let template =
        ["template", "lanyard-hub", &repo("charts/lanyard-hub"), "-n", NAMESPACE, "-s", "templates/gateway.yaml"];
    let manifests = hub.helm(&template).await?;
    hub.kubectl(&["apply", "--validate=false", "-f", "-"]).stdin(&manifests).await?;
    assert!(written().await? == before);
    let repairs = hub.writes(mark, "system:serviceaccount:lanyard-system:lanyard-gateway")?;
    assert!(repairs.is_empty(), "{repairs:?}");
    Ok(())
}

async fn the_certificate_is_renewed_and_replaced(hub: &Hub, replicas: [&Daemon; 2]) -> Result<()> {
    // Another key, whose certificate is about to expire.
    let key = rcgen::KeyPair::generate()?;
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.not_after = time::OffsetDateTime::now_utc() + time::Duration::days(1);
    let data = json!({"ca.crt": params.self_signed(&key)?.pem(), "ca.key": key.serialize_pem()});
    let old = hub.patch(SECRET, &json!({"stringData": data})).await?;
    let renewed = hub.wait_for(SECRET, |secret| secret["data"]["ca.crt"] != old["data"]["ca.crt"]).await?;
    assert!(renewed["data"]["ca.key"] == old["data"]["ca.key"]);
    hub.wait_for(API_SERVICE, |service| service["spec"]["caBundle"] == renewed["data"]["ca.crt"]).await?;
    for replica in replicas {
        eventually("it serves the new certificate", || async {
            ensure!(ask(&direct(hub, replica, &front(hub)?).await?, "alice").await? == 200);
            Ok(())
        })
        .await?;
    }
    hub.patch(API_SERVICE, &json!({"spec": {"caBundle": null}})).await?;
    hub.wait_for(API_SERVICE, |service| service["spec"]["caBundle"] == renewed["data"]["ca.crt"]).await?;
    land_on(hub, replicas[1]).await
}

async fn no_tunnel_stays_open_while_revocations_would_go_unseen(
    hub: &Hub,
    member: &Member,
    replica: &Daemon,
) -> Result<()> {
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/lanyard-gateway";
    let rules = hub.get(role).await?["rules"].take();
    let mut others = rules.as_array().context("no rules")?.clone();
    others.retain(|rule| rule["resources"] != json!(["enrollments"]));
    hub.patch(role, &json!({"rules": others})).await?;
    // An open watch outlives its RBAC, but not a change to its CRD.
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/enrollments.lanyard.dev";
    hub.patch(crd, &json!({"spec": {"names": {"shortNames": ["changed"]}}})).await?;
    eventually("the tunnel is closed, and callers learn why", || async {
        let (_, answer) = hub.call("GET", &proxy("east", "/version"), None).await?;
        ensure!(answer["details"]["causes"][0]["reason"] == "EnrollmentsUnknown", "{answer}");
        ensure!(tunnels(replica).await? == 0.0, "it is open");
        Ok(())
    })
    .await?;
    hub.patch(role, &json!({"rules": rules})).await?;
    wait_tunnel(hub, member).await
}

async fn only_the_aggregator_is_heard(hub: &Hub, replica: &Daemon) -> Result<()> {
    let aggregator = direct(hub, replica, &front(hub)?).await?;
    assert_eq!(ask(&aggregator, "alice").await?, 200);
    assert_eq!((ask(&aggregator, "").await?, ask(&aggregator, "system:anonymous").await?), (403, 403));
    let namesake = hub.authority().client("front-proxy-client", &["system:masters"])?;
    assert!(ask(&direct(hub, replica, &namesake).await?, "alice").await.is_err());

    // A second front-proxy CA comes and goes.
    let next = Authority::new("next")?;
    let named = direct(hub, replica, &next.client("front-proxy-client", &[])?).await?;
    let trusted = hub.get(AUTHENTICATION).await?["data"]["requestheader-client-ca-file"].clone();
    let trust = |pem: String| json!({"data": {"requestheader-client-ca-file": pem}});
    let trusted = trusted.as_str().context("no CA")?;
    hub.patch(AUTHENTICATION, &trust(format!("{trusted}{}", next.pem()))).await?;
    assert_eq!(eventually("the new CA is trusted", || ask(&named, "alice")).await?, 200);
    assert_eq!(ask(&direct(hub, replica, &next.client("someone", &[])?).await?, "alice").await?, 401);
    hub.patch(AUTHENTICATION, &trust(trusted.to_owned())).await?;
    eventually("its open connection is no longer heard", || async {
        ensure!(!matches!(ask(&named, "alice").await, Ok(200)));
        Ok(())
    })
    .await
}

fn front(hub: &Hub) -> Result<Credential> {
    let read = |name| std::fs::read_to_string(hub.folder().join(name));
    Ok(Credential { certificate: read("front.crt")?, key: read("front.key")? })
}

/// Straight to a replica, trusting the APIService's `caBundle` as the aggregator does.
async fn direct(hub: &Hub, replica: &Daemon, client: &Credential) -> Result<Link> {
    let bundle = BASE64_STANDARD.decode(hub.get(API_SERVICE).await?["spec"]["caBundle"].as_str().context("none")?)?;
    let mut config = kube::Config::new(format!("https://127.0.0.1:{}", replica.serving_port()).parse()?);
    config.root_cert = Some(vec![pem::parse(bundle)?.into_contents()]);
    config.tls_server_name = Some(format!("lanyard-gateway.{NAMESPACE}.svc"));
    config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(&client.certificate));
    config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(&client.key).into());
    Ok(Link::new(config)?)
}

async fn ask(link: &Link, user: &str) -> Result<u16> {
    let response = send(link, http::Request::get(proxy("east", "/version")).header("x-remote-user", user), "").await?;
    let code = response.status().as_u16();
    body_of(response).await.map(|_| code)
}
