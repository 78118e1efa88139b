#[test]
fn chart_has_the_permission_crd() {
    crate::crd_file::assert_current(<crate::permission::ClusterPermission as kube::CustomResourceExt>::crd());
}
