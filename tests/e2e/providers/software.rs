//! Tests `software` and `launch`, with downloads from a loopback server.

use std::{
    io::{BufRead, BufReader, Write},
    net::{Ipv4Addr, TcpListener},
    os::unix::process::ExitStatusExt,
    process::Command,
    sync::Arc,
    thread,
};

use providerctl_tests::{CommandOutput, TestEnv, faulty::FaultConfig, test_env};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivatePkcs8KeyDer};

use super::register_provider;
use crate::mcp::http_server::{HttpResponse, HttpServer};

const PROGRAM: &str =
    "#!/bin/sh\necho \"running with $*\"\n[ \"$1\" = die ] && kill -TERM $$\nexit 7\n";

/// Serves `body` once over HTTPS, and registers a provider that expects [`PROGRAM`] at that URL.
fn serve_download(env: &TestEnv, body: String) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    env.write("../roots.pem", identity.cert.pem());
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    register_download(env, &format!("https://{}/program", listener.local_addr().unwrap()));
    thread::spawn(move || {
        let connection = ServerConnection::new(Arc::new(config)).unwrap();
        let mut stream = StreamOwned::new(connection, listener.accept()?.0);
        BufReader::new(&mut stream).lines().map_while(Result::ok).find(String::is_empty);
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
        stream.flush()
    });
}

fn register_download(env: &TestEnv, url: &str) {
    let download = Some((url.to_owned(), PROGRAM.to_owned()));
    register_provider(env, &FaultConfig { download, ..FaultConfig::default() });
}

fn build_install_command(env: &TestEnv) -> Command {
    let mut command = env.build_command("software install claude-code --yes");
    command.env("SSL_CERT_FILE", env.get_path("../roots.pem"));
    command
}

fn install_software(env: &TestEnv) -> CommandOutput {
    CommandOutput::capture(&mut build_install_command(env))
}

#[test]
fn downloads_installs_launches_and_removes() {
    let env = test_env!();
    serve_download(&env, PROGRAM.to_owned());
    env.run("launch claude-code")
        .assert_exit_code(1)
        .assert_contains("nothing is installed")
        .assert_not_contains("rejected");
    install_software(&env).assert_success().assert_contains("installed program 7.0.0");

    assert_eq!(
        env.run("launch claude-code -- --json -x").assert_exit_code(7).stdout,
        "running with --json -x\n"
    );
    let kill_output = env.build_command("launch claude-code -- die").output().unwrap();
    assert_eq!(kill_output.status.signal(), Some(15));

    env.run("software update claude-code --yes")
        .assert_exit_code(1)
        .assert_contains("does not offer `software_update`");
    env.run("software remove claude-code --yes").assert_success();
    env.run("launch claude-code")
        .assert_exit_code(1)
        .assert_contains("software install claude-code");
}

#[test]
fn a_download_with_wrong_content_or_an_untrusted_certificate_is_refused() {
    let env = test_env!();
    let bodies = [
        (PROGRAM.replace('7', "0"), "has the digest"),
        (format!("{PROGRAM}more"), "more than the"),
        (PROGRAM[..10].to_owned(), "has 10 bytes"),
    ];
    for (body, cause) in bodies {
        serve_download(&env, body);
        install_software(&env).assert_exit_code(1).assert_contains(cause);
    }
    serve_download(&env, PROGRAM.to_owned());
    env.run("software install claude-code --yes")
        .assert_exit_code(1)
        .assert_contains("certificate");
    env.run("launch claude-code").assert_exit_code(1);
}

#[test]
fn a_download_uses_the_proxy_of_its_scheme_unless_no_proxy_matches() {
    let proxy = HttpServer::start(|_, _, _| HttpResponse::new(502, ""));
    for (variable, no_proxy, exit_code) in
        [("HTTPS_PROXY", "", 1), ("HTTP_PROXY", "", 0), ("HTTPS_PROXY", "127.0.0.0/8", 0)]
    {
        let env = test_env!();
        serve_download(&env, PROGRAM.to_owned());
        let mut command = build_install_command(&env);
        CommandOutput::capture(command.env(variable, &proxy.url).env("NO_PROXY", no_proxy))
            .assert_exit_code(exit_code);
    }
}

#[test]
fn a_local_artifact_replaces_the_download_and_is_also_verified() {
    let env = test_env!();
    let idle_listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = idle_listener.local_addr().unwrap();
    env.write("../right", PROGRAM).write("../wrong", PROGRAM.replace('7', "0"));
    register_download(&env, &format!("http://{address}/program"));
    env.run("software install claude-code --yes")
        .assert_exit_code(1)
        .assert_contains("not over `https://`");

    register_download(&env, &format!("https://{address}/program"));
    env.run("software install claude-code --artifact ../wrong --yes")
        .assert_exit_code(1)
        .assert_contains("has the digest");
    env.run("software install claude-code --artifact ../right")
        .assert_exit_code(1)
        .assert_contains("--yes");
    env.run("software install claude-code --artifact ../right --yes").assert_success();
    env.run("launch claude-code").assert_exit_code(7);
}
