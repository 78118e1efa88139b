//! Role assignments, from an MRA on the hub to an access review on the member.

mod cli;
mod escalation;
mod expiry;
mod grants;
mod limits;
mod model;
mod revocation;
mod slips;

use lanyard_api::assignment::{GLOBAL_NAMESPACE, permission_name};
use lanyard_tests::prelude::*;

const API_VERSION: &str = "rbac.open-cluster-management.io/v1alpha1";
const MRAS: &str = "/apis/rbac.open-cluster-management.io/v1alpha1/namespaces/open-cluster-management-global-set/multiclusterroleassignments";
const CLUSTERS: &str = "/apis/cluster.karmada.io/v1alpha1/clusters";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

fn user(name: &str) -> Value {
    json!({"kind": "User", "name": name})
}

fn named(clusters: &[&str]) -> Value {
    json!({"type": "clusterNames", "clusterNames": clusters})
}

fn labelled(key: &str) -> Value {
    json!({"type": "labelSelector", "labelSelector": {"matchLabels": {key: "yes"}}})
}

/// Cluster-wide if there are no namespaces.
fn assignment(name: &str, role: &str, namespaces: &[&str], selection: Value) -> Value {
    let mut assignment = json!({"name": name, "clusterRole": role, "clusterSelection": selection});
    if !namespaces.is_empty() {
        assignment["targetNamespaces"] = json!(namespaces);
    }
    assignment
}

fn mra(name: &str, subject: Value, assignments: &[Value]) -> Value {
    json!({
        "apiVersion": API_VERSION,
        "kind": "MulticlusterRoleAssignment",
        "metadata": {"name": name, "namespace": GLOBAL_NAMESPACE},
        "spec": {"subject": subject, "roleAssignments": assignments},
    })
}

fn permissions(cluster: &str) -> String {
    format!("/apis/{API_VERSION}/namespaces/karmada-es-{cluster}/clusterpermissions")
}

/// The path of the ClusterPermission that an MRA has on a cluster.
fn permission_of(mra: &str, cluster: &str) -> String {
    format!("{}/{}", permissions(cluster), permission_name(GLOBAL_NAMESPACE, mra))
}

fn entry<'a>(mra: &'a Value, name: &str) -> &'a Value {
    let mut entries = mra["status"]["roleAssignments"].as_array().into_iter().flatten();
    entries.find(|entry| entry["name"] == name).unwrap_or(&Value::Null)
}

fn says(status: &Value, text: &str) -> bool {
    status["message"].as_str().is_some_and(|message| message.contains(text))
}

/// Waits until the status is about the present generation and passes `check`.
async fn wait_status(hub: &Session, path: &str, check: impl Fn(&Value) -> bool) -> Result<Value> {
    let is_current = |mra: &Value| condition(mra, "Ready")["observedGeneration"] == mra["metadata"]["generation"];
    hub.wait_for(path, |mra| is_current(mra) && check(mra)).await
}

async fn wait_ready(hub: &Session, path: &str) -> Result<Value> {
    wait_status(hub, path, |mra| condition(mra, "Ready")["status"] == "True").await
}

/// Waits until an assignment has this status and a message with `text`, and returns its entry.
async fn wait_entry(hub: &Session, path: &str, name: &str, status: &str, text: &str) -> Result<Value> {
    let mra = wait_status(hub, path, |mra| entry(mra, name)["status"] == status && says(entry(mra, name), text)).await;
    Ok(entry(&mra.with_context(|| format!("{name} should be {status}, with {text:?}"))?, name).clone())
}

/// Applies an MRA, waits until it is Ready, and returns its path.
async fn grant(hub: &Session, mra: &Value) -> Result<String> {
    let path = hub.apply_json(mra).await?;
    wait_ready(hub, &path).await?;
    Ok(path)
}

async fn revoke(hub: &Session, path: &str) -> Result<()> {
    hub.delete(path).await?;
    hub.wait_gone(path).await
}

async fn sees_pods(member: &Session, user: &str, namespace: &str, allowed: bool) -> Result<()> {
    member.wait_can_i(user, "list", "pods", namespace, allowed).await
}

async fn set_label(hub: &Session, cluster: &str, key: &str, value: Option<&str>) -> Result<()> {
    hub.patch(&format!("{CLUSTERS}/{cluster}"), &json!({"metadata": {"labels": {key: value}}})).await.map(drop)
}

/// The RoleBindings in a member's namespace.
async fn bindings(member: &Session, namespace: &str) -> Result<Vec<Value>> {
    member.list(&format!("{RBAC}/namespaces/{namespace}/rolebindings")).await
}

async fn wait_event(hub: &Session, mra: &str, reason: &str, text: &str) -> Result<()> {
    let path = format!("/api/v1/namespaces/{GLOBAL_NAMESPACE}/events?fieldSelector=involvedObject.name={mra}");
    eventually(&format!("{mra} has the Event {reason} with {text:?}"), || async {
        let events = hub.list(&path).await?;
        ensure!(events.iter().any(|event| event["reason"] == reason && says(event, text)), "{events:?}");
        Ok(())
    })
    .await
}

/// A Cluster and its namespace, with no agent behind them.
async fn add_silent_cluster(hub: &Session, name: &str) -> Result<()> {
    hub.apply_json(
        &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("karmada-es-{name}")}}),
    )
    .await?;
    let (metadata, spec) = (json!({"name": name}), json!({"syncMode": "Pull"}));
    let cluster =
        json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": metadata, "spec": spec});
    hub.create(CLUSTERS, &cluster).await.map(drop)
}

/// The message with which a dry run of a create is refused.
async fn refusal(session: &Session, collection: &str, object: &Value) -> Result<String> {
    let (code, answer) = session.call("POST", &format!("{collection}?dryRun=All"), Some(object)).await?;
    ensure!(code >= 400, "admitted: {object}");
    Ok(answer["message"].as_str().unwrap_or_default().to_owned())
}

/// An API server takes a moment to load a new chart's policies, and loads each when it has seen its binding.
async fn wait_guarded(hub: &Session) -> Result<()> {
    let mut slip = mra("probe", user("u"), &[assignment("a", "view", &[], named(&["c"]))]);
    slip["stray"] = json!(1);
    let permission = json!({"apiVersion": API_VERSION, "kind": "ClusterPermission", "metadata": {"name": "probe"},
        "spec": {}, "stray": 1});
    let collection = format!("/apis/{API_VERSION}/namespaces/default/clusterpermissions");
    eventually("the policies are in force", || async {
        for message in [refusal(hub, MRAS, &slip).await?, refusal(hub, &collection, &permission).await?] {
            ensure!(message.contains("unknown key `stray`"), "{message}");
        }
        Ok(())
    })
    .await
}
