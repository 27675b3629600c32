//! `providerctl` with fail points enabled: `FAILPOINTS=host.committed=panic` terminates the process
//! at that step like `SIGKILL`, without unwinding or cleanup.

use std::{panic, process};

fn main() -> process::ExitCode {
    let _scenario = fail::FailScenario::setup();
    panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        process::exit(providerctl_tests::KILLED_EXIT_CODE);
    }));
    providerctl::main()
}
