//! Open Cluster Management's work agent, without its registration agent or any hub controller.

use lanyard_tests::prelude::*;
use lanyard_tests::process::Port;

use super::{CLUSTER, Logins, Program, define_file};
use crate::load;
use crate::options::Options;
use crate::traffic::Meter;

const HUB_CRD: &str =
    "manifests/cluster-manager/hub/crds/0000_00_work.open-cluster-management.io_manifestworks.crd.yaml";
const MEMBER_CRD: &str =
    "manifests/klusterlet/managed/0000_01_work.open-cluster-management.io_appliedmanifestworks.crd.yaml";
const AGENT_NAMESPACE: &str = "open-cluster-management-agent";
const RATE_LIMITS: [&str; 4] = ["kube-api-qps", "kube-api-burst", "hub-kube-api-qps", "hub-kube-api-burst"];

pub async fn start(hub: &ControlPlane, member: &ControlPlane, logins: &Logins, options: &Options) -> Result<Program> {
    let (path, source) = options.ocm_work.as_ref().zip(options.ocm_source.as_ref()).context("pass --ocm-work")?;
    define_file(hub, &source.join(HUB_CRD)).await?;
    define_file(member, &source.join(MEMBER_CRD)).await?;
    tokio::try_join!(load::namespace(hub, CLUSTER), load::namespace(member, AGENT_NAMESPACE))?;

    let port = Port::reserve()?;
    let mut args = vec![
        "agent".into(),
        format!("--spoke-cluster-name={CLUSTER}"),
        format!("--agent-id={CLUSTER}"),
        format!("--namespace={AGENT_NAMESPACE}"),
        format!("--kubeconfig={}", logins.member.kubeconfig()),
        "--workload-source-driver=kube".into(),
        format!("--workload-source-config={}", logins.hub.kubeconfig()),
        "--disable-leader-election".into(),
        // As its operator sets it. The default, 10 s, would cost it more.
        "--status-sync-interval=60s".into(),
        format!("--listen={}", port.address()),
    ];
    args.extend(RATE_LIMITS.map(|flag| format!("--{flag}=100000")));
    let meter = Meter::start(hub, &logins.users[0]);
    let program = Program::run(path, args, port)?;
    let watching = eventually("the agent watches the hub", || async {
        meter.read()?.watches("manifestworks").then_some(()).context("it does not yet")
    });
    watching.await.with_context(|| program.tail())?;
    Ok(program)
}
