//! `lanyard token`, and the limits that a token sets.

use super::*;
use futures::future::try_join_all;

#[tokio::test]
async fn racing_members_get_no_more_than_the_token_allows() -> Result<()> {
    let hub = shared::hub().await?;
    let winners = async |token: &str, asks: &[(String, String)]| {
        let outcomes = try_join_all(asks.iter().map(|(name, member)| simulate(&hub, token, name, member))).await?;
        let refusals: Vec<_> =
            outcomes.into_iter().filter_map(|outcome| Some(outcome.err()?.reason.to_string())).collect();
        assert_eq!(uses(&hub, token).await?, asks.len() - refusals.len());
        anyhow::Ok(refusals)
    };
    let distinct = |prefix: &str, count| (0..count).map(|_| (unique(prefix), unique("uid"))).collect::<Vec<_>>();

    assert_eq!(winners(&hub.token(&[]).await?, &distinct("racer", 2)).await?, ["TokenSpent"]);

    let (prefix, label) = (unique("store"), unique("chain"));
    let token = hub.token(&["--uses=3", "--name-prefix", &prefix, "--label", &format!("chain={label}")]).await?;
    assert_eq!(refusal(&hub, &token, &unique("depot"), "uid").await?, "WrongName");
    assert_eq!(winners(&token, &distinct(&prefix, 5)).await?, ["TokenSpent"; 2]);
    let labelled = hub.list(&format!("/apis/cluster.karmada.io/v1alpha1/clusters?labelSelector=chain={label}")).await?;
    assert_eq!(labelled.len(), 3);

    let (name, member) = (unique("twin"), unique("uid"));
    let one_name = [(name.clone(), unique("uid")), (name, unique("uid"))];
    assert_eq!(winners(&hub.token(&["--uses=2"]).await?, &one_name).await?, ["NameInUse"]);
    let one_member = [(unique("alias"), member.clone()), (unique("alias"), member)];
    assert_eq!(winners(&hub.token(&["--uses=2"]).await?, &one_member).await?, ["MemberEnrolled"]);
    Ok(())
}

#[tokio::test]
async fn tokens_are_listed_deleted_and_checked() -> Result<()> {
    let hub = shared::hub().await?;
    let name = unique("listed");
    let command = hub.token(&["--cluster-name", &name, "--label=env=prod", "--print-register-command"]).await?;
    let token = command.split(' ').nth(4).context("no token")?;
    let (address, pin) = (hub.address(), hub.authority().hash());
    assert_eq!(
        command,
        format!(
            "lanyard register {address} --token {token} --discovery-token-ca-cert-hash {pin} --cluster-name {name}"
        )
    );

    let table = hub.lanyard(&["token", "list", "-o", "wide"]).await?;
    let row = table.lines().find(|row| row.starts_with(id_of(token))).context("not listed")?;
    ensure!(
        [&name, "0/1", "Valid", "env=prod"].iter().all(|cell| row.contains(cell)) && !table.contains(token),
        "{table}"
    );

    hub.lanyard(&["token", "delete", token]).await?;
    ensure!(
        hub.get_opt(&format!("/api/v1/namespaces/kube-system/secrets/bootstrap-token-{}", id_of(token)))
            .await?
            .is_none()
    );
    // The API server remembers a token that it has accepted for some seconds.
    let reason = refusal(&hub, token, &name, &name).await?;
    ensure!(matches!(reason.as_str(), "TokenUnknown" | "TokenRejected"), "{reason}");

    for (args, cause) in [
        (&["delete", id_of(token)][..], "no token"),
        (&["create", "--cluster-name=Not_A_Name"], "not a valid cluster name"),
        (&["create", "--label=no spaces=1"], "check --label"),
        (&["create", "--cluster-name", &name, "--uses=2"], "give --name-prefix"),
        (&["create", "--cluster-name", &name, "--rejoin"], "to rejoin"),
        (&["create", "--ttl=0s"], "length of time"),
    ] {
        let error = hub.lanyard(&["token"]).args(args).fails().await?;
        ensure!(error.contains(cause), "{args:?}: {error}");
    }
    Ok(())
}
