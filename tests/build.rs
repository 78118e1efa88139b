//! Has the tests that need Karmada reported as ignored, rather than passed, where there is none.

fn main() {
    println!("cargo::rerun-if-env-changed=LANYARD_TEST_KARMADA");
    println!("cargo::rustc-check-cfg=cfg(karmada)");
    if std::env::var_os("LANYARD_TEST_KARMADA").is_some_and(|folder| !folder.is_empty()) {
        println!("cargo::rustc-cfg=karmada");
    }
}
