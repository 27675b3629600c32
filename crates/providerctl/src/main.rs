//! The `providerctl` command.

fn main() -> std::process::ExitCode {
    providerctl::main()
}
