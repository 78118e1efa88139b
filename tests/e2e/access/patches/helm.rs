//! A chart whose template renders a missing value as a null.

use crate::access::*;
use lanyard_tests::{process, tools};

const TEMPLATE: &str = "\
apiVersion: rbac.open-cluster-management.io/v1alpha1
kind: MulticlusterRoleAssignment
metadata: {name: {{ .Release.Name }}}
spec:
  subject: {kind: User, name: ana}
  roleAssignments:
    - name: read
      clusterRole: view
      expiresAt: {{ .Values.until }}
      clusterSelection: {type: clusterNames, clusterNames: [nowhere]}
    {{- if .Values.admin }}
    - name: run
      clusterRole: admin
      targetNamespaces: {{ .Values.namespaces }}
      clusterSelection: {type: clusterNames, clusterNames: [nowhere]}
    {{- end }}
";

async fn an_upgrade_with_a_missing_value_is_refused(package: tools::Package, flags: &[&str]) -> Result<()> {
    let (hub, release, chart) = (shared::hub().await?, unique("release"), process::folder("chart")?);
    wait_guarded(&hub).await?;
    std::fs::create_dir(chart.join("templates"))?;
    std::fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: access, version: 1.0.0}")?;
    std::fs::write(chart.join("templates/mra.yaml"), TEMPLATE)?;
    let helm = package.bin().await?.join("helm");
    let upgrade = |values: &str| {
        let command = hub.run(&helm, &["upgrade", "--install", &release, "-n", GLOBAL_NAMESPACE, "--set", values]);
        command.args([&chart]).args(["--disable-openapi-validation"]).args(flags)
    };
    let (path, until) = (format!("{MRAS}/{release}"), "until=2099-01-01T00:00:00Z");
    upgrade(until).await?;
    let installed = hub.get(&path).await?["spec"].clone();

    let error = upgrade(&format!("{until},admin=true,namespace={{shop}}")).fails().await?;
    assert!(error.contains("`targetNamespaces`"), "{error}");
    let error = upgrade("untill=2098-01-01T00:00:00Z").fails().await?;
    assert!(error.contains("`expiresAt`"), "{error}");
    assert_eq!(hub.get(&path).await?["spec"], installed);

    upgrade(&format!("{until},admin=true,namespaces={{shop}}")).await?;
    assert_eq!(hub.get(&path).await?["spec"]["roleAssignments"][1]["targetNamespaces"], json!(["shop"]));
    hub.helm(&["uninstall", &release, "-n", GLOBAL_NAMESPACE]).await.map(drop)
}

#[tokio::test]
async fn helm_3_cannot_widen_by_a_missing_value() -> Result<()> {
    an_upgrade_with_a_missing_value_is_refused(tools::HELM_3, &[]).await
}

#[tokio::test]
async fn helm_4_cannot_widen_by_a_missing_value() -> Result<()> {
    an_upgrade_with_a_missing_value_is_refused(tools::HELM, &[]).await
}

#[tokio::test]
async fn helm_4_without_server_side_apply_cannot_widen_by_a_missing_value() -> Result<()> {
    an_upgrade_with_a_missing_value_is_refused(tools::HELM, &["--server-side=false"]).await
}
