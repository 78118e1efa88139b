//! Long requests end with the right that they were opened under.

use super::{
    kubelet::{Kubelet, echoes},
    *,
};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use jiff::{SignedDuration, Timestamp};

/// The promise is 30 s. The rest is for a loaded machine.
const PATIENCE: Duration = Duration::from_secs(60);

/// A watch or a log, through the gateway.
pub struct Stream {
    path: String,
    body: Incoming,
}

impl Stream {
    pub async fn open(user: &ReloadableClient, member: &Member, path: &str) -> Result<Self> {
        let what = format!("{path} opens");
        let body = eventually(&what, || async {
            let response = send(user, http::Request::get(proxy(&member.name, path)), "").await?;
            ensure!(response.status() == 200, "{}", body_of(response).await?);
            Ok(response.into_body())
        });
        Ok(Self { path: path.to_owned(), body: body.await? })
    }

    /// Reads until `text` comes, or else to the end.
    async fn shows(&mut self, text: &str) -> Result<bool> {
        let read = async {
            let mut seen = String::new();
            while let Some(Ok(frame)) = self.body.frame().await {
                seen.push_str(&String::from_utf8_lossy(&frame.into_data().unwrap_or_default()));
                if seen.contains(text) {
                    return true;
                }
            }
            false
        };
        tokio::time::timeout(PATIENCE, read).await.with_context(|| format!("{} is still open", self.path))
    }

    pub async fn ends(mut self) -> Result<()> {
        self.shows("text that nothing sends").await.map(drop)
    }
}

struct User {
    name: String,
    link: ReloadableClient,
    /// The path of the binding that lets them use the gateway.
    proxy_binding: String,
}

impl User {
    async fn new(hub: &Hub, member: &Member) -> Result<Self> {
        wait_tunnel(hub, member).await?;
        let name = unique("user");
        let session = hub.user(&name, &[]).await?;
        let proxy_binding = allow(hub, "User", &name, member, &session).await?;
        Ok(Self { link: link(&session).await?, name, proxy_binding })
    }

    /// An assignment of `edit` in one namespace.
    fn assignment(&self, member: &Member, namespace: &str) -> Value {
        json!({
            "apiVersion": "rbac.open-cluster-management.io/v1alpha1", "kind": "MulticlusterRoleAssignment",
            "metadata": {"name": unique("session"), "namespace": "open-cluster-management-global-set"},
            "spec": {"subject": {"kind": "User", "name": self.name}, "roleAssignments": [{
                "name": "edit", "clusterRole": "edit", "targetNamespaces": [namespace],
                "clusterSelection": {"type": "clusterNames", "clusterNames": [member.name]},
            }]},
        })
    }

    async fn grant(&self, hub: &Hub, member: &Member, namespace: &str) -> Result<String> {
        let path = hub.apply_json(&self.assignment(member, namespace)).await?;
        hub.wait_condition(&path, "Ready", "True").await.map(|_| path)
    }

    async fn watch_secrets(&self, member: &Member, namespace: &str) -> Result<Stream> {
        Stream::open(&self.link, member, &format!("/api/v1/namespaces/{namespace}/secrets?watch=true")).await
    }
}

async fn add_secret(member: &Member, namespace: &str, name: &str) -> Result<()> {
    let secret = json!({"metadata": {"name": name}});
    member.create(&format!("/api/v1/namespaces/{namespace}/secrets"), &secret).await.map(drop)
}

async fn revoke(hub: &Hub, assignment: &str) -> Result<()> {
    hub.delete(assignment).await?;
    hub.wait_gone(assignment).await
}

#[tokio::test]
async fn a_revocation_is_confirmed_only_after_its_sessions_have_ended() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let (user, kubelet) = (User::new(&hub, &member).await?, Kubelet::start(&member).await?);
    let ns = &kubelet.namespace;
    let (first, second) = (user.grant(&hub, &member, ns).await?, user.grant(&hub, &member, ns).await?);
    let mut watches = Vec::new();
    for path in [
        format!("/api/v1/namespaces/{ns}/secrets?watch=true"),
        format!("/api/v1/namespaces/{ns}/secrets?watch"),
        format!("/api/v1/watch/namespaces/{ns}/secrets"),
    ] {
        watches.push(Stream::open(&user.link, &member, &path).await?);
    }
    let logs = Stream::open(&user.link, &member, &format!("{}/log?container=quiet&follow=true", kubelet.pod)).await?;
    let mut connections = Vec::new();
    for (method, protocol) in [("POST", "SPDY/3.1"), ("GET", "websocket")] {
        connections.push(kubelet.connect(&user.link, &member, method, protocol).await?);
    }

    // The second grant still allows all of them.
    revoke(&hub, &first).await?;
    add_secret(&member, ns, "while-allowed").await?;
    for watch in &mut watches {
        assert!(watch.shows("while-allowed").await?, "{} was cut", watch.path);
    }
    for connection in &mut connections {
        echoes(connection, 16).await?;
    }

    revoke(&hub, &second).await?;
    add_secret(&member, ns, "once-revoked").await?;
    for watch in &mut watches {
        assert!(!watch.shows("once-revoked").await?, "{} showed a new Secret", watch.path);
    }
    for connection in &mut connections {
        assert!(echoes(connection, 16).await.is_err(), "a port-forward still works");
    }
    logs.ends().await?;
    kubelet.remove(&member).await
}

#[tokio::test]
async fn an_expiry_ends_a_watch() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let (user, ns) = (User::new(&hub, &member).await?, member.namespace("expiry").await?);
    let mut assignment = user.assignment(&member, &ns);
    hub.apply_json(&assignment).await?;
    let mut watch = user.watch_secrets(&member, &ns).await?;

    let at = Timestamp::from_second(Timestamp::now().as_second())? + SignedDuration::from_secs(4);
    assignment["spec"]["roleAssignments"][0]["expiresAt"] = json!(at);
    let path = hub.apply_json(&assignment).await?;
    let expired = async {
        hub.wait_for(&path, |stored| stored["status"]["roleAssignments"][0]["status"] == "Expired").await?;
        add_secret(&member, &ns, "once-expired").await
    };
    let read = async { Ok((watch.shows("once-expired").await?, Timestamp::now())) };
    let ((), (showed, ended)) = tokio::try_join!(expired, read)?;
    assert!(!showed, "the watch showed a new Secret");
    assert!(ended >= at, "the watch ended early");
    println!("the watch ended {:#} after the expiry", ended.duration_since(at));
    revoke(&hub, &path).await
}

#[tokio::test]
async fn narrowing_the_members_own_role_ends_only_the_watches_that_it_no_longer_allows() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let (user, ns) = (User::new(&hub, &member).await?, member.namespace("narrowed").await?);
    member.kubectl(&["create", "role", "own", "-n", &ns, "--verb=watch,list", "--resource=secrets"]).await?;
    member.kubectl(&["create", "rolebinding", "own", "-n", &ns, "--role=own", "--user", &user.name]).await?;
    let mut allowed = Vec::new();
    for path in [
        format!("/api/v1/namespaces/{ns}/secrets?watch=1&fieldSelector=type%3DOpaque,metadata.name%3D%3Dkept"),
        format!("/api/v1/watch/namespaces/{ns}/secrets/kept"),
    ] {
        allowed.push(Stream::open(&user.link, &member, &path).await?);
    }
    let everything = user.watch_secrets(&member, &ns).await?;

    let rules = json!([
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["watch"], "resourceNames": ["kept"]},
    ]);
    let role = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{ns}/roles/own");
    member.patch(&role, &json!({"rules": rules})).await?;
    everything.ends().await?;
    // The others are older, so they have been reviewed by now.
    add_secret(&member, &ns, "kept").await?;
    for watch in &mut allowed {
        assert!(watch.shows("kept").await?, "{} was cut", watch.path);
    }
    Ok(())
}

#[tokio::test]
async fn losing_the_gateway_on_the_hub_ends_only_that_users_sessions() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let (user, kubelet) = (User::new(&hub, &member).await?, Kubelet::start(&member).await?);
    let (other, ns) = (User::new(&hub, &member).await?, &kubelet.namespace);
    let users = [format!("--user={}", user.name), format!("--user={}", other.name)];
    member.kubectl(&["create", "rolebinding", "own", "-n", ns, "--clusterrole=edit"]).args(users).await?;
    let mut allowed = other.watch_secrets(&member, ns).await?;
    let watch = user.watch_secrets(&member, ns).await?;
    let mut connection = kubelet.connect(&user.link, &member, "POST", "SPDY/3.1").await?;

    hub.delete(&user.proxy_binding).await?;
    watch.ends().await?;
    kubelet::ends(&mut connection).await?;
    add_secret(&member, ns, "for-the-other").await?;
    assert!(allowed.shows("for-the-other").await?);
    kubelet.remove(&member).await
}

#[tokio::test]
async fn an_admin_of_the_hub_who_is_demoted_loses_their_sessions() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let user = User::new(&hub, &member).await?;
    hub.kubectl(&["create", "clusterrolebinding", &user.name, "--clusterrole=cluster-admin", "--user", &user.name])
        .await?;
    let watch = user.watch_secrets(&member, "kube-system").await?;
    hub.kubectl(&["delete", "clusterrolebinding", &user.name]).await?;
    watch.ends().await
}
