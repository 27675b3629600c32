//! Tests contributions and the instruction region.

use providerctl_sdk::{
    Digest,
    protocol::{
        Applied, Operation, PlanOptions, Reason, Refusal,
        bundle::{Contribution, Parser},
    },
    testing::{TestHost, build_forward_options},
};

use crate::create_host;

const CONFIG_PATH: &str = "config.toml";
const REGION: &str = ":::begin-ai-stp\nBe brief.\n:::end-ai-stp\n";

fn install_key(
    host: &TestHost<'_>,
    host_text: Option<&str>,
    member: &str,
) -> Result<Applied, Refusal> {
    let contribution = Contribution {
        parser_id: Parser::Toml,
        ownership_key: "servers".into(),
        host_digest: host_text.map(Digest::of),
    };
    let bundle =
        Some(host.write_bundle_with_contributions(&[(CONFIG_PATH, member)], |_| {
            Some(contribution.clone())
        }));
    host.run(Operation::Install, PlanOptions { bundle, ..build_forward_options() })
}

fn patch_region(host: &TestHost<'_>, section: &str) -> Result<Applied, Refusal> {
    let options =
        PlanOptions { instruction_section: Some(section.into()), ..PlanOptions::default() };
    host.run(Operation::PatchInstructionRegion, options)
}

fn detach_region(host: &TestHost<'_>) {
    host.run(Operation::DetachInstructionRegion, PlanOptions::default()).unwrap();
}

#[test]
fn removal_restores_the_key_that_a_contribution_replaced() {
    let host = create_host();
    let original = "# mine\nmodel = 'x'\n\n[servers.mine]\ncommand   = 'mine' # why\n";
    host.write(CONFIG_PATH, original);
    assert_eq!(install_key(&host, None, "[servers.a]\n").unwrap_err().reason, Reason::Stale);

    install_key(&host, Some(original), "ignored = 1\n[servers.a]\ncommand = 'a'\n").unwrap();
    let first = host.read(CONFIG_PATH).unwrap();
    assert!(first.starts_with("# mine\nmodel = 'x'\n") && !first.contains("ignored"), "{first}");
    install_key(&host, Some(&first), "[servers.b]\ncommand = 'b'\n").unwrap();
    assert!(host.read(CONFIG_PATH).unwrap().contains("\"b\""));

    host.remove().unwrap();
    assert_eq!(host.read(CONFIG_PATH).unwrap(), original);
}

#[test]
fn removal_deletes_a_file_that_a_contribution_created() {
    let host = create_host();
    install_key(&host, None, "[servers.a]\ncommand = 'a'\n").unwrap();
    host.remove().unwrap();
    assert_eq!(host.read(CONFIG_PATH), None);
}

#[test]
fn patching_and_detaching_the_region_preserves_user_text() {
    let host = create_host();
    for original in ["# Mine\r\n\r\ntext\r\n", "no final newline"] {
        host.write("QUILL.md", original);
        patch_region(&host, &format!("front matter\n{REGION}")).unwrap();
        patch_region(&host, &REGION.replace("brief", "kind")).unwrap();
        let text = host.read("QUILL.md").unwrap();
        assert!(text.contains("Be kind.") && !text.contains("brief") && !text.contains("front"));
        detach_region(&host);
        assert_eq!(host.read("QUILL.md").unwrap(), original);
    }
    assert_eq!(patch_region(&host, "no markers").unwrap_err().reason, Reason::UnsupportedOperation);
}

#[test]
fn the_region_is_owned_separately_from_its_file() {
    let host = create_host();
    patch_region(&host, REGION).unwrap();
    let region = host.get_status().unwrap().instruction_region.unwrap();
    assert_eq!(region.section_sha256, Some(Digest::of(REGION)));
    for text in ["one\n", "two\n"] {
        host.install(&[("QUILL.md", text)]).unwrap();
        let actual = host.read("QUILL.md").unwrap();
        assert!(actual.starts_with(text) && actual.ends_with(REGION), "{actual}");
    }
    host.remove().unwrap();
    assert_eq!(host.read("QUILL.md").unwrap(), REGION);
    detach_region(&host);
    assert_eq!(host.read("QUILL.md"), None);
}
