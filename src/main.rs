fn main() -> std::process::ExitCode {
    vouchsafe::sandbox::run_holder_if_asked();
    vouchsafe::cli::main()
}
