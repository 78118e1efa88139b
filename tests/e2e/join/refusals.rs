//! Mistakes of the person who installs an agent.

use super::*;
use lanyard_api::identity::join::Phase;
use lanyard_tests::{AuditMark, pki::Authority};

/// Waits for a refusal, and checks that `/readyz` and an Event say the same.
async fn refused(member: &Member, reason: &str, cause: &str) -> Result<()> {
    let status = wait_reason(member, reason).await?;
    ensure!(status.phase == Phase::Refused && status.message.contains(cause), "{status:?}");
    eventually("/readyz and an Event name the cause", || async {
        let (code, why) = member.agent.probe("/readyz").await?;
        ensure!(code == 503 && why.contains(cause), "{code} {why}");
        let events = member.list(&format!("/api/v1/events?fieldSelector=reason={reason}")).await?;
        ensure!(!events.is_empty(), "no Event");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn each_mistake_is_named_changes_nothing_and_is_cured_by_correcting_the_secret() -> Result<()> {
    let (hub, plane) = tokio::try_join!(shared::hub(), shared::bare())?;
    let (name, taken) = (unique("careful"), unique("taken"));
    let token = hub.token(&["--cluster-name", &name]).await?;
    let stranger = Authority::new("stranger")?;
    let wrong_pin = format!("hub.caCertHash={}", stranger.hash());
    let member = Join::new(&hub, &name).token(&token).value(&wrong_pin).install(&plane).await?;
    let trace = [("RUST_LOG", "trace")];
    member.agent.start_with(&[], &trace)?;

    refused(&member, "WrongCaPin", "does not match the CA hash").await?;
    configure(&member, json!({"caCertHash": "", "caBundle": stranger.pem()})).await?;
    refused(&member, "HubNotTrusted", "does not verify").await?;
    let sent = hub.requests(AuditMark::default(), &format!("system:bootstrap:{}", id_of(&token)))?;
    ensure!(sent.iter().all(|request| request.name == "lanyard-token-check"), "the token was sent: {sent:?}");

    let mistyped = format!("{}.{}", id_of(&token), "0".repeat(16));
    configure(&member, json!({"caCertHash": hub.authority().hash(), "caBundle": "", "token": mistyped})).await?;
    refused(&member, "BadSignature", "signature does not match").await?;
    configure(&member, json!({"token": format!("{token}x")})).await?;
    refused(&member, "InvalidSettings", "token is malformed").await?;
    configure(&member, json!({"token": "nosuch.0123456789abcdef"})).await?;
    refused(&member, "TokenUnknown", "has expired, was deleted").await?;

    let expired = hub.token(&[]).await?;
    hub.patch(&token_path(&expired), &json!({"spec": {"expiresAt": "2020-01-01T00:00:00Z"}})).await?;
    configure(&member, json!({"token": expired})).await?;
    refused(&member, "TokenExpired", "expired at 2020").await?;

    let for_another = hub.token(&["--cluster-name", &taken]).await?;
    configure(&member, json!({"token": for_another})).await?;
    refused(&member, "WrongName", &format!("is for the cluster {taken}")).await?;

    let spent = hub.token(&[]).await?;
    let neighbour = simulate(&hub, &spent, &taken, &taken).await??;
    configure(&member, json!({"token": spent})).await?;
    refused(&member, "TokenSpent", "is spent").await?;
    ensure!(requests_for(&hub, &name).await?.len() <= 3, "one CSR for each token that reached the hub");
    ensure!(
        hub.get_opt(&enrollment_path(&name)).await?.is_none() && hub.get_opt(&member.cluster_path()).await?.is_none()
    );

    // The name of a cluster that has joined.
    let before = hub.get(&enrollment_path(&taken)).await?;
    configure(&member, json!({"token": for_another})).await?;
    member.agent.start_with(&[&format!("--cluster-name={taken}")], &trace)?;
    refused(&member, "NameInUse", "is in use").await?;
    ensure!(hub.get(&enrollment_path(&taken)).await? == before);
    neighbour.get(&format!("/apis/cluster.karmada.io/v1alpha1/clusters/{taken}")).await?;

    member.agent.start_with(&["--cluster-name=Not_A_Name"], &[])?;
    ensure!(!member.agent.wait_exit().await?.success() && member.agent.logs().contains("not a valid cluster name"));

    // The right token as an editor saves it, and a CA in place of the pin, reach an agent that is running.
    member.agent.start_with(&[], &trace)?;
    refused(&member, "WrongName", "is for the cluster").await?;
    configure(
        &member,
        json!({"token": format!("\u{feff}{token}\r\n"), "caCertHash": "", "caBundle": hub.ca_bundle()?}),
    )
    .await?;
    member.wait_joined(&hub).await?;
    let credential = stored_user(&member).await?;

    // The same member under a second name.
    let second = unique("second");
    member.agent.start_with(&[&format!("--cluster-name={second}")], &trace)?;
    refused(&member, "NameChanged", &format!("joined as {name}")).await?;
    let fresh = hub.token(&[]).await?;
    configure(&member, json!({"token": fresh})).await?;
    refused(&member, "MemberEnrolled", &format!("enrolled as {name}")).await?;
    ensure!(hub.get_opt(&enrollment_path(&second)).await?.is_none());

    // Under its own name again, the stored identity wins over the token.
    member.agent.start_with(&[], &trace)?;
    wait_reason(&member, "Joined").await?;
    member.agent.wait_ready().await?;
    ensure!(stored_user(&member).await? == credential);
    for unused in [&expired, &for_another, &fresh] {
        ensure!(uses(&hub, unused).await? == 0);
    }

    let mut secrets: Vec<_> = [&token, &expired, &for_another, &spent, &fresh].map(|it| it[7..23].to_owned()).into();
    secrets.push(credential["client-key-data"].as_str().context("no key")?.to_owned());
    secrets.extend(decode(&credential["client-key-data"])?.lines().nth(2).map(str::to_owned));
    assert_hidden(&hub, &member, &secrets).await
}
