fn main() -> std::process::ExitCode {
    vouchsafe_sandbox::run_holder_if_asked();
    vouchsafe::cli::main()
}
