fn main() -> std::process::ExitCode {
    vouchsafe_sandbox::run_holder_if_asked();
    vouchsafe::inside::run_if_asked().unwrap_or_else(vouchsafe::cli::main)
}
