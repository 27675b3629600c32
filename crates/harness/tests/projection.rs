//! Tests the invariants of projections for every combination of harnesses and for arbitrary text.

#![allow(clippy::unwrap_used, reason = "a test that cannot set itself up should panic")]

use std::collections::BTreeMap;

use package::{
    Agent, BlobSource, Body, Command, Component, FileList, Hook, Instruction, Kind, Name, Prompt,
    Server, Skill, Span, Template, Transport,
};
use proptest::{prelude::*, test_runner::RngSeed};
use protocol::RelPath;
use providerctl_harness::{
    BUILTIN_IDS, Homes, Layout, LayoutError, NoteKind, Output, OutputContent, Projection,
    ProjectionOptions, Projector, SHARED, Scope, TargetProbe, get_builtin_layout,
};

struct EmptyProbe;

impl TargetProbe for EmptyProbe {
    fn read_setting(
        &self,
        _: &Name,
        _: &providerctl_harness::ConfigFile,
        _: &[String],
    ) -> Option<serde_json::Value> {
        None
    }

    fn exists(&self, _: &Name, _: &RelPath) -> bool {
        false
    }

    fn has_user_text(&self, _: &Name, _: &RelPath) -> bool {
        false
    }

    fn is_same_file(&self, _: (&Name, &RelPath), _: (&Name, &RelPath)) -> bool {
        false
    }
}

fn new_projector(layouts: &[Layout], scope: Scope) -> Projector {
    Projector::new(layouts, scope, &Homes::new("/home/user", |_| None), &EmptyProbe)
}

fn new_component(body: Body) -> Component {
    Component::new("thing".parse().unwrap(), body)
}

fn build_sample_components() -> [Component; 6] {
    let prompt = Prompt::literal("Do it.");
    let command = Template::literal("server");
    let transport = Transport::Stdio { command, args: Vec::new(), env: Vec::new(), cwd: None };
    let event = "SessionStart".into();
    [
        Body::Skill(Skill {
            files: FileList::default(),
            shell: vec![],
            allowed_tools: vec![],
            is_user_only: false,
            description_len: 0,
        }),
        Body::Agent(Box::new(Agent { prompt: prompt.clone(), ..Agent::default() })),
        Body::Command(Box::new(Command { prompt: prompt.clone(), ..Command::default() })),
        Body::Instruction(Box::new(Instruction { text: prompt, applies_to: Vec::new() })),
        Body::Mcp(Box::new(Server::new(transport))),
        Body::Hook(vec![Hook { event, command: "true".into(), ..Hook::default() }]),
    ]
    .map(new_component)
}

fn get_text(output: &Output) -> &str {
    match &output.content {
        OutputContent::File(package::Blob { data: BlobSource::Text(text), .. }) => text,
        OutputContent::Entry { value, .. } => value,
        other => panic!("{other:?} is not generated text"),
    }
}

/// Counts the copies of the component in the paths that `layout` reads.
fn count_visible_copies(
    layout: &Layout,
    scope: Scope,
    kind: Kind,
    projection: &Projection,
) -> usize {
    let is_copy = |output: &&Output| match &output.content {
        OutputContent::Directory(_) => true,
        // An entry that forwards to the user's own hooks is not a copy of the component.
        _ if get_text(output).contains("--user-hooks") => false,
        _ => !get_text(output).starts_with('@') && get_text(output) != "1",
    };
    let is_visible = |output: &&Output| {
        let path_kind =
            if matches!(output.content, OutputContent::Directory(_)) { Kind::Skill } else { kind };
        let read_writers = layout.get_paths(scope).reads.get(&path_kind);
        output.writer == layout.id
            || read_writers.is_some_and(|writers| writers.contains(&output.writer))
    };
    let is_import = |output: &&Output| kind == Kind::Instruction && !is_copy(output);
    let imports =
        projection.outputs.iter().filter(is_import).filter(|output| output.writer == layout.id);
    // A hook in another harness's file exits if it finds this harness's variable.
    let marker = layout
        .dialect
        .hook
        .protocol
        .as_ref()
        .and_then(|protocol| protocol.marker_variable.as_ref());
    let is_active = |output: &&Output| {
        kind != Kind::Hook || marker.is_none_or(|name| !get_text(output).contains(name.as_str()))
    };
    let copies = projection.outputs.iter().filter(is_copy).filter(is_visible).filter(is_active);
    copies.count() + imports.count()
}

#[test]
fn skill_fast_path_matches_the_general_path() {
    let all_layouts = BUILTIN_IDS.map(|id| get_builtin_layout(id).unwrap().clone());
    let skill = build_sample_components()
        .into_iter()
        .find(|component| component.kind() == Kind::Skill)
        .unwrap();
    // The stride is odd, so the sample of combinations varies every harness.
    for mask in (0..1 << all_layouts.len()).step_by(15) {
        let selected_layouts =
            all_layouts.iter().enumerate().filter(|(index, _)| mask & (1 << index) != 0);
        let enabled_layouts: Vec<_> = selected_layouts.map(|(_, layout)| layout.clone()).collect();
        // An explicit list of harnesses disables the fast path.
        let ids: Vec<_> = enabled_layouts.iter().map(|layout| layout.id.clone()).collect();
        let explicit_options =
            ProjectionOptions { harnesses: Some(&ids), ..ProjectionOptions::default() };
        for scope in [Scope::Project, Scope::User] {
            let projector = new_projector(&enabled_layouts, scope);
            let fast_path_projection = projector.project(&skill, &ProjectionOptions::default());
            assert_eq!(
                fast_path_projection,
                projector.project(&skill, &explicit_options),
                "{scope:?}: {ids:?}"
            );
        }
    }
}

#[test]
fn every_combination_gives_each_harness_one_copy_or_a_reason() {
    let all_layouts = BUILTIN_IDS.map(|id| get_builtin_layout(id).unwrap().clone());
    // All combinations of the first five harnesses, each with and without the remaining ones.
    for (mask, scope) in (0..64).flat_map(|mask| [(mask, Scope::Project), (mask, Scope::User)]) {
        let selected_layouts =
            all_layouts.iter().enumerate().filter(|(index, _)| mask & (1 << index.min(&5)) != 0);
        let enabled_layouts: Vec<_> = selected_layouts.map(|(_, layout)| layout.clone()).collect();
        let projector = new_projector(&enabled_layouts, scope);
        for component in build_sample_components() {
            let (kind, projection) =
                (component.kind(), projector.project(&component, &ProjectionOptions::default()));
            for output in &projection.outputs {
                let writer_namespaces =
                    get_builtin_layout(output.writer.as_str()).unwrap().list_namespaces(scope);
                assert!(
                    writer_namespaces.iter().any(|path| output.path.is_within(path)),
                    "{output:?}"
                );
            }
            for layout in &enabled_layouts {
                let notes = projection.notes.iter().filter(|note| note.harness == layout.id);
                let is_skipped = notes.clone().any(|note| note.kind == NoteKind::Skipped);
                let has_output =
                    projection.outputs.iter().any(|output| output.readers.contains(&layout.id));
                assert_ne!(is_skipped, has_output, "{kind} for {} in {projection:#?}", layout.id);
                // Harnesses that read several directories deduplicate skills and agents by name.
                let dedups_by_name = layout
                    .get_paths(scope)
                    .reads
                    .get(&kind)
                    .is_some_and(|writers| writers.len() > 1)
                    && matches!(kind, Kind::Skill | Kind::Agent);
                let copy_count = count_visible_copies(layout, scope, kind, &projection);
                let expected = usize::from(has_output);
                assert!(
                    copy_count == expected || dedups_by_name,
                    "{} reads {copy_count} copies in {projection:#?}",
                    layout.id
                );
            }
        }
    }
}

#[test]
fn the_order_of_harnesses_changes_no_output() {
    let mut layouts = BUILTIN_IDS.map(|id| get_builtin_layout(id).unwrap().clone());
    let collect_outputs = |layouts: &[Layout]| -> BTreeMap<_, _> {
        let projector = new_projector(layouts, Scope::Project);
        let output_lists = build_sample_components()
            .map(|component| projector.project(&component, &ProjectionOptions::default()).outputs);
        output_lists
            .into_iter()
            .flatten()
            .map(|output| (format!("{} {:?}", output.path, output.content), output.writer))
            .collect()
    };
    let expected = collect_outputs(&layouts);
    layouts.reverse();
    assert_eq!(collect_outputs(&layouts), expected);
}

#[test]
fn each_path_of_a_project_has_one_writer() {
    for id in BUILTIN_IDS.into_iter().chain([SHARED]) {
        let layout = get_builtin_layout(id).unwrap();
        assert_eq!(layout.validate(), Ok(()), "{id}");
        let json = serde_json::to_string(layout).unwrap();
        assert_eq!(serde_json::from_str::<Layout>(&json).unwrap(), *layout);
    }
}

#[test]
fn a_layout_cannot_claim_reserved_or_owned_paths() {
    let validate_project_paths = |project: &str| {
        let json = format!(r#"{{"id": "x", "home": {{"path": ".x"}}, "project": {project}}}"#);
        serde_json::from_str::<Layout>(&json).unwrap().validate().unwrap_err()
    };
    assert_eq!(validate_project_paths("{}"), LayoutError::Empty);
    assert!(matches!(
        validate_project_paths(r#"{"skills": ".git/hooks"}"#),
        LayoutError::Forbidden(_)
    ));
    assert!(matches!(
        validate_project_paths(r#"{"skills": ".agents"}"#),
        LayoutError::AlreadyOwned { .. }
    ));
    assert!(matches!(
        validate_project_paths(r#"{"skills": ".x", "agents": ".x/a"}"#),
        LayoutError::Overlap(..)
    ));
}

/// Returns the prompt that is rendered for `harness` from a command with `spans`.
fn render_command(harness: &str, spans: Vec<Span>) -> String {
    let command = Command { prompt: Prompt(spans), ..Command::default() };
    let projector =
        new_projector(std::slice::from_ref(get_builtin_layout(harness).unwrap()), Scope::Project);
    let projection = projector
        .project(&new_component(Body::Command(command.into())), &ProjectionOptions::default());
    let text = get_text(&projection.outputs[0]);
    match text.parse::<toml_edit::DocumentMut>() {
        Ok(toml) if harness == "gemini" => toml["prompt"].as_str().unwrap().into(),
        _ => text.into(),
    }
}

/// Returns `true` if `is_evaluated` accepts the text around an occurrence of `sigil` in `text`.
fn has_markup(text: &str, sigil: &str, is_evaluated: impl Fn(Option<char>, &str) -> bool) -> bool {
    let mut matches = text.match_indices(sigil);
    matches.any(|(offset, _)| {
        is_evaluated(text[..offset].chars().next_back(), &text[offset + sigil.len()..])
    })
}

fn is_argument(after: &str) -> bool {
    after.starts_with(|c: char| c.is_ascii_digit()) || after.starts_with("ARGUMENTS")
}

fn generate_markup_spans() -> impl Strategy<Value = Vec<Span>> {
    let tokens = [
        "!",
        "`",
        "```",
        "@",
        "$",
        "{",
        "}",
        "\\",
        " ",
        "\n",
        "1",
        "a.b",
        "é",
        "ARGUMENTS",
        "args}}",
    ];
    let piece = prop::collection::vec(prop::sample::select(tokens.to_vec()), 0..8);
    prop::collection::vec(piece.prop_map(|tokens| Span::Literal(tokens.concat())), 1..4)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn literal_text_is_inert_in_claude_code(spans in generate_markup_spans()) {
        let text = render_command("claude-code", spans);
        let is_word_start = |before: Option<char>| before.is_none_or(char::is_whitespace);
        prop_assert!(!has_markup(&text, "!`", |before, _| is_word_start(before)) && !text.contains("```!"), "{text}");
        prop_assert!(!has_markup(&text, "@", |before, after| is_word_start(before) && after.starts_with('a')), "{text}");
        prop_assert!(!has_markup(&text, "$", |before, after| before != Some('\\') && is_argument(after)), "{text}");
    }

    #[test]
    fn literal_text_is_inert_in_opencode(spans in generate_markup_spans()) {
        let text = render_command("opencode", spans);
        let can_start_reference = |before: Option<char>| !before.is_some_and(|c| c == '`' || c.is_ascii_alphanumeric());
        prop_assert!(!text.contains("!`"), "{text}");
        prop_assert!(!has_markup(&text, "@", |before, after| can_start_reference(before) && after.starts_with('a')), "{text}");
        prop_assert!(!has_markup(&text, "$", |_, after| is_argument(after)), "{text}");
    }

    #[test]
    fn literal_text_is_inert_in_gemini_even_beside_arguments(mut spans in generate_markup_spans()) {
        spans.insert(1, Span::Arguments);
        let text = render_command("gemini", spans);
        prop_assert!(!text.contains("!{") && !text.contains("@{"), "{text}");
        prop_assert_eq!(text.matches("{{args}}").count(), 1, "{}", text);
    }
}
