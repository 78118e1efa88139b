use super::*;
use crate::join::*;

fn agent_tokens(member: &Member) -> String {
    format!("/api/v1/namespaces/lanyard-system/secrets?labelSelector=lanyard.dev/enrollment={}", member.name)
}

#[tokio::test]
async fn a_managed_hub_names_what_it_lacks_and_then_works_with_service_accounts() -> Result<()> {
    let (hub_plane, plane) = tokio::try_join!(Plane::new("hub").managed().start(), shared::bare())?;
    let hub = Hub::on(&hub_plane, &[]).await?;
    let error = hub.lanyard(&["token", "create"]).fails().await?;
    ensure!(error.contains("does not accept bootstrap tokens") && error.contains("identity=serviceAccount"), "{error}");
    ensure!(hub.list("/apis/lanyard.dev/v1alpha1/jointokens").await?.is_empty());
    for (feature, remedy) in [
        ("bootstrapTokens", "--enable-bootstrap-token-auth"),
        ("anonymousClusterInfo", "hub.caBundle"),
        ("clientCertificateSigner", "identity=serviceAccount"),
    ] {
        hub.wait_for(HUB_INFO, |info| info["data"][feature].to_string().contains(remedy)).await?;
    }
    wait_metric(&hub.shim, "lanyard_hub_feature_missing", 3.0).await?;
    drop(hub);

    // The printed command, with its CA pin, is all that a member needs.
    let hub = Hub::on(&hub_plane, &["identity=serviceAccount"]).await?;
    let command = hub.token(&["--cluster-name=east", "--print-helm-command"]).await?;
    let token = command.split(' ').find_map(|word| word.strip_prefix("hub.token=")).context("no token")?;
    rights::assert_token_rights(&hub, token).await?;
    assert_eq!(refusal(&hub, token, "west", "uid").await?, "WrongName");
    plane.run("/bin/sh", &["-c", &command]).dir(repo("")).await?;
    let (agent, relay) = (Daemon::new(&plane, "lanyard-agent").await?, Relay::to(&hub).await?);
    let member = Member { name: "east".into(), agent, relay, plane: plane.clone() };
    member.agent.start_with(&[CHECK_OFTEN], &[("RUST_LOG", "trace")])?;
    member.wait_joined(&hub).await?;
    assert_delivers(&hub, &member).await?;
    assert_eq!(refusal(&hub, token, "east", "uid").await?, "TokenSpent");
    hub.wait_condition(&member.cluster_path(), "RenewalOverdue", "False").await?;

    let user = stored_user(&member).await?;
    let first = hub.session(user.clone()).await?;
    rights::assert_agent_rights(&hub, &first, "east").await?;
    let jwt: Vec<_> = user["token"].as_str().context("no token")?.split('.').collect();
    let claims: Value =
        serde_json::from_slice(&base64::Engine::decode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, jwt[1])?)?;
    ensure!(claims["exp"].is_null(), "a member that is off for long would be locked out");
    let join_signature = token.split(['.', '~']).nth(3).context("no signature")?;
    assert_hidden(&hub, &member, &[jwt[2].to_owned(), join_signature.to_owned()]).await?;
    Ok(())
}

#[tokio::test]
async fn renewals_retire_earlier_tokens() -> Result<()> {
    let (hub, plane) = tokio::try_join!(accounts_hub(), shared::bare())?;
    let member = Join::new(hub, &unique("account")).run(&plane).await?;
    let name = &member.name;
    let first = hub.session(stored_user(&member).await?).await?;
    member.agent.start_with(&[CHECK_OFTEN, "--credential-lifetime=6s"], &[])?;
    wait_metric(&member.agent, "lanyard_credential_renewals_total", 3.0).await?;
    member.agent.start_with(&[CHECK_OFTEN], &[])?;
    wait_cut_off(&first, name).await?;
    ensure!(hub.list(&agent_tokens(&member)).await?.len() <= 3);
    assert_delivers(hub, &member).await
}

#[tokio::test]
async fn a_revoked_token_stays_dead_after_a_rejoin() -> Result<()> {
    let (hub, plane) = tokio::try_join!(accounts_hub(), shared::bare())?;
    let member = Join::new(hub, &unique("account")).run(&plane).await?;
    let name = &member.name;
    member.agent.start_with(&[CHECK_OFTEN], &[])?;
    let revoked = hub.session(stored_user(&member).await?).await?;
    hub.lanyard(&["revoke", name]).await?;
    wait_cut_off(&revoked, name).await?;
    wait_reason(&member, "CredentialRejected").await?;
    configure(&member, json!({"token": hub.token(&["--cluster-name", name, "--rejoin"]).await?})).await?;
    wait_reason(&member, "Joined").await?;
    assert_delivers(hub, &member).await?;
    wait_cut_off(&revoked, name).await
}

#[tokio::test]
async fn an_agents_rights_and_account_go_with_its_enrollment() -> Result<()> {
    let (hub, plane) = tokio::try_join!(accounts_hub(), shared::bare())?;
    let member = Join::new(hub, &unique("account")).run(&plane).await?;
    let name = &member.name;
    let last = hub.session(stored_user(&member).await?).await?;
    hub.delete(&enrollment_path(name)).await?;
    wait_cut_off(&last, name).await?;
    hub.wait_for(&agent_tokens(&member), |secrets| secrets["items"] == json!([])).await.map(drop)
}
