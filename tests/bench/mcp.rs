//! Measures the overhead of confinement on a server's start and on its reads.

use std::path::Path;

use providerctl_tests::TestEnv;

use crate::measure::{measure_medians, print_header, print_row, time_unsynced};

const FILE_COUNT: usize = 4000;

pub(crate) fn run(binary: &Path) {
    measure_start(binary);
    println!();
    measure_reads(binary);
}

fn measure_start(binary: &Path) {
    let env = TestEnv::new(binary);
    env.run_git("", "init -q");
    let format_server = |name, permissions| {
        format!("[mcp.{name}]\ncommand = \"/bin/true\"\npermissions = {permissions}\n")
    };
    let servers =
        [("restricted", "[]"), ("permissive", r#"["workspace.write", "network.access"]"#)];
    let tables: String =
        servers.iter().map(|(name, permissions)| format_server(name, permissions)).collect();
    env.write("providerctl.toml", format!("harnesses = [\"claude-code\"]\n{tables}"));
    env.run("apply --yes").assert_success();
    print_header(&["Permissions", "Bare, ms", "Through `mcp run`, ms", "Added, ms"]);
    for (name, permissions) in servers {
        let [unconfined, confined] = measure_medians(101, |_| {
            [
                time_unsynced(&mut env.build_program_command("/bin/true")),
                time_unsynced(&mut env.build_command(&format!("mcp run {name}"))),
            ]
        });
        print_row(&format!("`{permissions}`"), &[unconfined, confined, confined - unconfined]);
    }
}

fn measure_reads(binary: &Path) {
    let env = TestEnv::new(binary);
    for index in 0..FILE_COUNT {
        env.write(&format!("files/{index}.txt"), "text\n");
    }
    let args = ["-r", "text", "files"];
    let server = format!("command = 'grep'\nargs = {args:?}\npermissions = ['workspace.read']");
    env.write("providerctl.toml", format!("harnesses = ['claude-code']\n[mcp.grep]\n{server}"));
    env.run("apply --yes").assert_success();
    let [unconfined, confined] = measure_medians(11, |_| {
        [
            time_unsynced(env.build_program_command("grep").args(args)),
            time_unsynced(&mut env.build_command("mcp run grep")),
        ]
    });
    print_header(&["Reads", "Bare, ms", "With `workspace.read`, ms"]);
    print_row(&format!("`grep -r` in {FILE_COUNT} files"), &[unconfined, confined]);
}
