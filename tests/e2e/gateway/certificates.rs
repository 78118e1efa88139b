//! The certificate that the gateway shows, and those that it accepts.

use super::{
    pair::{Pair, SECRET, land_on},
    *,
};
use base64::prelude::*;
use lanyard_tests::pki::{Authority, Credential};

const AUTHENTICATION: &str = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";

#[tokio::test]
async fn the_certificate_is_renewed_and_replaced() -> Result<()> {
    let Pair { hub, a, b, .. } = &Pair::start().await?;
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
    for replica in [a, b] {
        eventually("it serves the new certificate", || async {
            ensure!(ask(&direct(hub, replica, &front(hub)?).await?, "alice").await? == 200);
            Ok(())
        })
        .await?;
    }
    hub.patch(API_SERVICE, &json!({"spec": {"caBundle": null}})).await?;
    hub.wait_for(API_SERVICE, |service| service["spec"]["caBundle"] == renewed["data"]["ca.crt"]).await?;
    land_on(hub, b).await
}

#[tokio::test]
async fn only_the_aggregator_is_heard() -> Result<()> {
    let Pair { hub, b: replica, .. } = &Pair::start().await?;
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
async fn direct(hub: &Hub, replica: &Daemon, client: &Credential) -> Result<ReloadableClient> {
    let bundle = BASE64_STANDARD.decode(hub.get(API_SERVICE).await?["spec"]["caBundle"].as_str().context("none")?)?;
    let mut config = kube::Config::new(format!("https://127.0.0.1:{}", replica.serving_port()).parse()?);
    config.root_cert = Some(vec![pem::parse(bundle)?.into_contents()]);
    config.tls_server_name = Some(format!("lanyard-gateway.{NAMESPACE}.svc"));
    config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(&client.certificate));
    config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(&client.key).into());
    Ok(ReloadableClient::new(config)?)
}

async fn ask(link: &ReloadableClient, user: &str) -> Result<u16> {
    let response = send(link, http::Request::get(proxy("east", "/version")).header("x-remote-user", user), "").await?;
    let code = response.status().as_u16();
    body_of(response).await.map(|_| code)
}
