fn main() -> std::process::ExitCode {
    localpool_sandbox::cli::main()
}
