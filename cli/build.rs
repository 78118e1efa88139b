fn main() {
    // The charts are embedded, and the compiler does not know of the files that a macro reads.
    println!("cargo::rerun-if-changed=charts");
}
