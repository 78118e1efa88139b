//! A control plane's version and flags.

use std::net::SocketAddr;

use crate::tools::{self, Package};

const API_FLAGS: &[&str] = &[
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.96.0.0/16",
    "--authorization-mode=RBAC",
    "--enable-bootstrap-token-auth=true",
    "--client-ca-file=ca.crt",
    "--tls-cert-file=server.crt",
    "--tls-private-key-file=server.key",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--service-account-key-file=sa.pub",
    "--service-account-signing-key-file=sa.key",
    "--requestheader-client-ca-file=front-ca.crt",
    "--requestheader-allowed-names=front-proxy-client",
    "--requestheader-username-headers=X-Remote-User",
    "--requestheader-group-headers=X-Remote-Group",
    "--requestheader-extra-headers-prefix=X-Remote-Extra-",
    "--proxy-client-cert-file=front.crt",
    "--proxy-client-key-file=front.key",
    "--audit-policy-file=audit.yaml",
    "--audit-log-path=audit.log",
    "--profiling=false",
];

const CONTROLLER_FLAGS: &[&str] = &[
    "--kubeconfig=admin.conf",
    "--secure-port=0",
    "--leader-elect=false",
    "--controllers=namespace,garbagecollector,serviceaccount,serviceaccount-token,bootstrapsigner,tokencleaner,\
     csrsigning,clusterrole-aggregation,root-ca-cert-publisher",
    "--root-ca-file=ca.crt",
    "--cluster-signing-cert-file=signer.crt",
    "--cluster-signing-key-file=signer.key",
    "--service-account-private-key-file=sa.key",
    "--kube-api-qps=500",
    "--kube-api-burst=500",
];

/// How to start a [`super::ControlPlane`].
#[derive(Clone)]
#[must_use]
pub struct Plane {
    pub(super) name: String,
    pub(super) version: Package,
    pub(super) api_flags: Vec<String>,
    pub(super) controller_flags: Vec<String>,
    pub(super) own_etcd: bool,
    pub(super) address: Option<SocketAddr>,
}

impl Plane {
    /// The name is that of its kubeconfig's context.
    pub fn new(name: &str) -> Self {
        let owned = |flags: &[&str]| flags.iter().map(ToString::to_string).collect();
        let (api_flags, controller_flags) = (owned(API_FLAGS), owned(CONTROLLER_FLAGS));
        Self {
            name: name.into(),
            version: tools::KUBERNETES,
            api_flags,
            controller_flags,
            own_etcd: false,
            address: None,
        }
    }

    /// For example [`tools::KUBERNETES_1_25`].
    pub fn version(mut self, version: Package) -> Self {
        self.version = version;
        self
    }

    /// Adds `--flag=value` to the API server, in place of an earlier value. `--flag` alone removes it.
    pub fn api_flag(mut self, flag: &str) -> Self {
        set_flag(&mut self.api_flags, flag);
        self
    }

    /// Like [`Self::api_flag`]. `--cluster-signing-duration=10s` gives short certificates.
    pub fn controller_flag(mut self, flag: &str) -> Self {
        set_flag(&mut self.controller_flags, flag);
        self
    }

    /// Leaves out one controller, such as `csrsigning`.
    pub fn without_controller(mut self, name: &str) -> Self {
        self.controller_flags.iter_mut().for_each(|flag| *flag = flag.replace(&format!(",{name}"), ""));
        self
    }

    /// Like some managed services: no signer, no bootstrap tokens and no anonymous requests.
    pub fn managed(self) -> Self {
        let plane = self.api_flag("--enable-bootstrap-token-auth").api_flag("--anonymous-auth=false");
        plane.without_controller("csrsigning").without_controller("bootstrapsigner").without_controller("tokencleaner")
    }

    pub fn own_etcd(mut self) -> Self {
        self.own_etcd = true;
        self
    }

    /// Listens here, not on a free loopback port. For a network namespace of one's own.
    pub fn address(mut self, address: SocketAddr) -> Self {
        self.address = Some(address);
        self
    }
}

fn set_flag(flags: &mut Vec<String>, flag: &str) {
    flags.retain(|old| old.split('=').next() != flag.split('=').next());
    flags.extend(flag.contains('=').then(|| flag.to_owned()));
}
