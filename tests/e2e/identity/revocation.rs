use super::*;
use crate::join::*;

#[tokio::test]
async fn a_revoked_credential_stays_dead_and_the_same_member_rejoins() -> Result<()> {
    let (hub, plane) = tokio::try_join!(shared::bare(), shared::bare())?;
    // `lanyard revoke` ends every watch on a hub, which other tests on a shared one might notice.
    let hub = Hub::on(&hub, &[]).await?;
    let name = unique("revoked");
    // A token with uses left must not bring a revoked member back.
    let token = hub.token(&["--uses=5", "--name-prefix", &name, "--label=tier=gold"]).await?;
    let member = Join::new(&hub, &name).token(&token).install(&plane).await?;
    member.agent.start_with(&[CHECK_OFTEN], &[])?;
    member.wait_joined(&hub).await?;
    let parcel = send_work(&hub, &member).await?;
    let delivered = member.wait_for(&parcel, |_| true).await?;
    let cluster = hub.get(&member.cluster_path()).await?["metadata"].take();
    let first = hub.session(stored_user(&member).await?).await?;
    let rejoin_token = async |more: &[&str]| hub.token(&[&["--cluster-name", &name, "--rejoin"], more].concat()).await;

    let stray = rejoin_token(&[]).await?;
    hub.lanyard(&["revoke", &name]).await?;
    wait_cut_off(&first, &name).await?;
    ensure!(hub.get_opt(&token_path(&stray)).await?.is_none(), "an earlier rejoin token outlived the revocation");
    wait_reason(&member, "CredentialRejected").await?;
    let held_back = send_work(&hub, &member).await?;
    ensure!(hub.lanyard(&["revoke", "never-joined"]).fails().await?.contains("no cluster never-joined"));

    // Neither a plain token nor another member gets the name.
    configure(&member, json!({"token": hub.token(&[]).await?})).await?;
    wait_reason(&member, "NameInUse").await?;
    let rejoin = rejoin_token(&[]).await?;
    assert_eq!(refusal(&hub, &rejoin, &name, &unique("uid")).await?, "OtherMember");

    configure(&member, json!({"token": rejoin})).await?;
    wait_reason(&member, "Joined").await?;
    member.wait_for(&held_back, |_| true).await?;
    let second = hub.session(stored_user(&member).await?).await?;
    wait_cut_off(&first, &name).await?;

    // A lost Secret.
    member.agent.kill();
    member.delete(IDENTITY_SECRET).await?;
    member.agent.start()?;
    ensure!(wait_reason(&member, "TokenSpent").await?.message.contains("--rejoin"));
    configure(&member, json!({"token": rejoin_token(&[]).await?})).await?;
    wait_reason(&member, "Joined").await?;
    wait_cut_off(&second, &name).await?;

    // A rejoin token also replaces a credential that still works, so a leaked one ends with no outage.
    let third = hub.session(stored_user(&member).await?).await?;
    configure(&member, json!({"token": rejoin_token(&[]).await?})).await?;
    wait_cut_off(&third, &name).await?;
    assert_delivers(&hub, &member).await?;

    assert_eq!(member.get(&parcel).await?, delivered);
    let now = hub.get(&member.cluster_path()).await?["metadata"].take();
    assert_eq!((&now["uid"], &now["labels"]), (&cluster["uid"], &json!({"tier": "gold"})));
    assert_eq!(uses(&hub, &token).await?, 1);

    let new_uid = unique("uid");
    simulate(&hub, &rejoin_token(&["--rebuilt"]).await?, &name, &new_uid).await??;
    assert_eq!(hub.get(&member.cluster_path()).await?["spec"]["id"], new_uid);
    Ok(())
}

#[tokio::test]
async fn revoking_ends_the_watches_that_the_agent_has_open() -> Result<()> {
    use futures::AsyncReadExt;
    let (hub_plane, plane) = tokio::try_join!(shared::bare(), shared::bare())?;
    let hub = Hub::on(&hub_plane, &[]).await?;
    let bystander = Join::new(&hub, "west").run(&plane).await?;
    let agent = simulate(&hub, &hub.token(&[]).await?, "east", "uid").await??;
    let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let crd_specs =
        async || anyhow::Ok(hub.list(crds).await?.iter().map(|crd| crd["spec"].clone()).collect::<Vec<_>>());
    let before = crd_specs().await?;

    let mut watches = Vec::new();
    for collection in [
        "/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-east/works",
        "/apis/rbac.open-cluster-management.io/v1alpha1/namespaces/karmada-es-east/clusterpermissions",
    ] {
        eventually("the agent has its rights", || agent.get(collection)).await?;
        let request = http::Request::get(format!("{collection}?watch=true&timeoutSeconds=600")).body(Vec::new())?;
        watches.push(Box::pin(agent.client().request_stream(request).await?));
    }
    hub.lanyard(&["revoke", "east"]).await?;
    for mut watch in watches {
        let mut events = Vec::new();
        let ended = tokio::time::timeout(Duration::from_secs(90), watch.read_to_end(&mut events)).await;
        ended.context("the watch is still open")??;
    }
    wait_cut_off(&agent, "east").await?;
    assert_eq!(crd_specs().await?, before);
    assert_delivers(&hub, &bystander).await
}
