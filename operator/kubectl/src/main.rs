fn main() -> std::process::ExitCode {
    kubectl_localpool::main()
}
