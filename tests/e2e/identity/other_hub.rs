//! A token goes only to the hub that issued it.

use super::*;
use crate::join::*;
use lanyard_tests::AuditMark;

/// An API server answers 401 only to a request with a credential that it does not know.
fn assert_no_foreign_token(hub: &Hub, since: AuditMark) -> Result<()> {
    let mut requests = hub.requests(since, "")?;
    requests.retain(|request| request.code == 401);
    ensure!(requests.is_empty(), "a token reached the wrong hub: {requests:#?}");
    Ok(())
}

#[tokio::test]
async fn a_service_account_token_follows_its_hub_and_goes_to_no_other() -> Result<()> {
    let (hub, other_plane, plane) = tokio::try_join!(accounts_hub(), shared::bare(), shared::bare())?;
    let join = Join::new(hub, &unique("mover")).run(&plane);
    let (member, other) = tokio::try_join!(join, Hub::on(&other_plane, &["identity=serviceAccount"]))?;
    let (before, mark) = (stored_user(&member).await?, other.audit_mark());

    // The other hub, with its own CA and then with both.
    let both = format!("{}{}", hub.ca_bundle()?, other.ca_bundle()?);
    for bundle in [other.ca_bundle()?, both] {
        configure(&member, json!({"server": other.url(), "caCertHash": "", "caBundle": bundle})).await?;
        let told = wait_reason(&member, "OtherHub").await;
        assert_no_foreign_token(&other, mark)?;
        told?;
    }

    // A new address of its own hub needs no token.
    let relay = Relay::to(hub).await?;
    member.relay.refuse();
    configure(&member, json!({"server": relay.url(), "caCertHash": hub.authority().hash(), "caBundle": ""})).await?;
    assert_delivers(hub, &member).await?;
    assert_eq!(stored_user(&member).await?, before);

    // Once its hub is out of reach, as after a missed CA rotation, a token takes it to a hub with another CA.
    relay.refuse();
    let token = other.token(&["--cluster-name", &member.name]).await?;
    configure(&member, json!({"server": other.url(), "caCertHash": other.authority().hash(), "token": token})).await?;
    member.wait_joined(&other).await?;
    assert_no_foreign_token(&other, mark)
}

#[tokio::test]
async fn a_joined_member_does_not_show_its_hub_the_join_token_of_another() -> Result<()> {
    let (hub_plane, other, plane) = tokio::try_join!(shared::bare(), accounts_hub(), shared::bare())?;
    let hub = Hub::on(&hub_plane, &[]).await?;
    let member = Join::new(&hub, "east").run(&plane).await?;
    let mark = hub.audit_mark();
    for token in [other.token(&[]).await?, "abcdef.0123456789abcdef".to_owned()] {
        configure(&member, json!({"token": token})).await?;
        ensure!(wait_reason(&member, "Joined").await?.message.contains("was not used"));
        assert_no_foreign_token(&hub, mark)?;
    }
    Ok(())
}
