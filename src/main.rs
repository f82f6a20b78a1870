//! The `karpenter-crd-operator` binary.

fn main() -> std::process::ExitCode {
    karpenter_crd_operator::cli::main()
}
