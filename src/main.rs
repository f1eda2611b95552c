fn main() -> std::process::ExitCode {
    squid::cli::main()
}
