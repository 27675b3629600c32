//! Tests the protocol's digest vectors and the recorded responses of real providers.

use std::{collections::HashMap, fs};

use protocol::{
    Applied, BundleFile, Command, Digest, Planned, ProviderInfo, Recovered, Request, SealedPlan,
    Validated,
    bundle::{Bundle, Manifest},
    delta::FileState,
    hash_with_domain, parse_reply,
    release::{self, Release, SignatureError},
    status::{Status, compute_target_digest},
    to_canonical_json,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::get_sample_path;

#[derive(Deserialize)]
struct Exchange {
    provider: String,
    argv: Vec<String>,
    exit: i32,
    stdout: Value,
}

fn read_json<T: DeserializeOwned>(path: &str) -> T {
    serde_json::from_slice(&fs::read(get_sample_path("protocol").join(path)).unwrap()).unwrap()
}

fn read_info(provider: &str) -> ProviderInfo {
    read_json(&format!("provider-info/{provider}.json"))
}

fn list_file_names(directory: &str) -> Vec<String> {
    let entries = fs::read_dir(get_sample_path("protocol").join(directory)).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn the_info_of_each_real_provider_is_valid() {
    let names = list_file_names("provider-info");
    assert_eq!(names.len(), 7);
    for name in names {
        let path = format!("provider-info/{name}");
        let info: ProviderInfo = read_json(&path);
        info.check().unwrap();
        assert_eq!(serde_json::to_value(info).unwrap(), read_json::<Value>(&path));
    }
}

#[test]
fn the_digest_vectors_are_reproduced() {
    let user_root = read_info("codex-setup-system").scoped_projection_profiles.remove(0);
    let passport = json!({ "stable_id": "setup_demo", "version": "1.0" });
    let install: Vec<Exchange> = read_json("transcripts/04-install.json");
    let plan = SealedPlan::deserialize(&install[0].stdout["plan"]).unwrap();
    let hello = FileState { digest: Digest::of("hello\n"), executable: false };
    for (digest, hex) in [
        (
            user_root.compute_digest(),
            "d4a402e1ecb70feefee4c36e819c15c46dc4bed0d8f022da45e37047dbff0ee2",
        ),
        (hello.digest, "5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03"),
        (
            hash_with_domain("ai-stp:passport:v1", &passport),
            "616ce425f63b1d68b8f16e5f820b917bc9f7fbc01ca6d3f3b8798cf40ad393cc",
        ),
        (plan.digest(), "e46c959cebd33b87a2b844d2d7cdf270d298ea27648e544fd5c9baa6a17e2611"),
        (
            compute_target_digest([]),
            "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        ),
        (
            compute_target_digest([(&"skills/hello/SKILL.md".parse().unwrap(), hello)]),
            "a5f3565b0dc4c067b584be20a434e63b14fb4c1f19e21ec1f1169ed46ed99813",
        ),
    ] {
        assert_eq!(digest.to_hex(), hex);
    }
}

#[test]
fn the_minimal_bundle_is_read_and_written_byte_for_byte() {
    let path = get_sample_path("protocol/minimal-bundle.zip");
    let recorded_bytes = fs::read(&path).unwrap();
    let after_header = &recorded_bytes[30 + "bundle.json".len()..];
    let manifest =
        Manifest::deserialize(&mut serde_json::Deserializer::from_slice(after_header)).unwrap();
    let setup =
        serde_json::from_value(json!({ "stable_id": "setup_demo", "version": "1.0" })).unwrap();

    let mut written_bytes = Vec::new();
    let echo = manifest.write(&setup, &mut written_bytes, |_| Ok("hello\n")).unwrap();
    assert_eq!(written_bytes, recorded_bytes);
    assert_eq!(
        echo.bundle_digest.to_hex(),
        "3047fb5a4fa9639a94c65d0fc158cfc20ee5d5b3a081f61cf60528594b867077"
    );
    assert_eq!(
        echo.artifact_digest.to_hex(),
        "95ec35f6ac08c30aa5c04066ca84c47a6fa76f3677b6311d59d2294d4716eeb9"
    );

    let bundle =
        Bundle::open(&BundleFile { path, echo }, &read_info("claude-setup-system")).unwrap();
    assert_eq!((bundle.setup, bundle.members.len()), (setup, 1));
}

#[test]
fn the_release_vector_is_reproduced() {
    let vector: Value = read_json("release-vector.json");
    let recorded_release = Release::deserialize(&vector["manifest"]).unwrap();
    assert_eq!(recorded_release.to_signed_json(), vector["signed_bytes"]);
    assert_eq!(
        Digest::of(to_canonical_json(&recorded_release)).to_string(),
        vector["manifest_identity"]
    );
    assert_eq!(
        release::compute_sequence(&recorded_release.provider_version),
        Some(recorded_release.sequence)
    );

    let key = [0; 32].into();
    let mut signed_release = Release {
        signature: String::new(),
        signing_key: String::new(),
        ..recorded_release.clone()
    };
    signed_release.sign(&key);
    assert_eq!(signed_release, recorded_release);
    assert_eq!(signed_release.verify(&key.verifying_key()), Ok(()));
    signed_release.sequence += 1;
    assert_eq!(signed_release.verify(&key.verifying_key()), Err(SignatureError::Invalid));
}

#[test]
fn every_transcript_parses_and_passes_the_hosts_checks() {
    let (mut plans, mut success_counts) = (HashMap::new(), HashMap::<_, usize>::new());
    for name in list_file_names("transcripts") {
        for exchange in read_json::<Vec<Exchange>>(&format!("transcripts/{name}")) {
            let Ok(request) = Request::parse(&exchange.argv) else {
                assert_eq!(exchange.exit, 1, "{name}: {:?}", exchange.argv);
                continue;
            };
            assert_eq!(Request::parse(request.to_args()).unwrap(), request);
            // Download URLs were redacted in the recording, which changes the digests of these
            // plans.
            let is_redacted = name.starts_with("22-") || name.starts_with("23-");
            if exchange.stdout.is_object()
                && check_exchange(&request, &exchange, is_redacted, &mut plans)
            {
                *success_counts.entry(request.command()).or_default() += 1;
            }
        }
    }
    assert!(
        Command::MANDATORY.iter().all(|command| success_counts.contains_key(command)),
        "{success_counts:?}"
    );
    assert!(success_counts[&Command::ApplyOperation] >= 20, "{success_counts:?}");
}

/// Validates one response as a host would. Returns `true` unless the response is a refusal.
fn check_exchange(
    request: &Request,
    exchange: &Exchange,
    is_redacted: bool,
    plans: &mut HashMap<Digest, SealedPlan>,
) -> bool {
    fn decode_reply<T: DeserializeOwned>(exchange: &Exchange) -> Option<T> {
        let reply = parse_reply(exchange.stdout.to_string().as_bytes());
        reply.unwrap_or_else(|error| panic!("{:?}: {error}", exchange.argv)).ok()
    }
    match request {
        Request::Info => decode_reply::<ProviderInfo>(exchange).map(|info| info.check().unwrap()),
        Request::Status { .. } => decode_reply::<Status>(exchange).map(|status| {
            assert_eq!(status.record.is_some(), exchange.stdout.get("state_schema").is_some());
        }),
        Request::Validate { bundle, .. } => decode_reply::<Validated>(exchange)
            .map(|validated| assert_eq!(validated.bundle, bundle.echo)),
        Request::Plan(request) => decode_reply::<Planned>(exchange).map(|mut planned| {
            let claimed_digest = planned.plan_digest;
            if is_redacted {
                planned.plan_digest = planned.plan.digest();
            }
            planned.check(request, &read_info(&exchange.provider)).unwrap();
            assert_eq!(planned.plan.software.is_some(), request.operation.is_software());
            plans.insert(claimed_digest, planned.plan);
        }),
        Request::Apply(request) => decode_reply::<Applied>(exchange).map(|applied| {
            assert_eq!(applied.software.is_some(), applied.operation.is_software());
            if let Some(plan) = plans.get(&request.plan_digest).filter(|_| !is_redacted) {
                applied.check(request, plan).unwrap();
            }
        }),
        Request::Recover { .. } => decode_reply::<Recovered>(exchange).map(drop),
        Request::Layout | Request::Launch { .. } => decode_reply::<Value>(exchange).map(drop),
    }
    .is_some()
}
